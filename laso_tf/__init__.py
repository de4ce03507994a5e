"""Learn new image labels from very few multi-label examples."""
