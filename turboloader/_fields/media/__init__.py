"""Decodes video and compressed sound with FFmpeg, which comes from the package av."""
