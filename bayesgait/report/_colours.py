"""Colours that colour-blind readers can tell apart: Okabe and Ito's palette, and two colour maps."""

BLUE, ORANGE, GREEN, VERMILION, PINK, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
GREY, INK = "#8C8C8C", "#222222"
LIGHT_TO_DARK, DIVERGING = "Blues", "PuOr_r"
