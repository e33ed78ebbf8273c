"""From videos to silhouette sequences. Private. Whatever handles pictures needs the ``video`` extra."""
