"""From fixed-camera video to silhouette sequences. Private; needs the ``video`` extra."""

from bayesgait.core._errors import import_extra

import_extra("av", "video")
import_extra("cv2", "video")
