"""Reading and writing tables, other tools' layouts, and the annotation store. Private."""
