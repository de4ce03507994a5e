"""Video files, through PyAV. Import its modules only once a clip is met, since FFmpeg takes a while to load."""
