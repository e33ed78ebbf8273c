"""Keypoints and markers: reading them, putting them in the body's own frame, and describing them."""
