"""From files of masks to aligned frames: folder layouts, formats, alignment and the cache. Private."""
