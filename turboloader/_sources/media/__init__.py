"""Sources of videos and sounds."""
