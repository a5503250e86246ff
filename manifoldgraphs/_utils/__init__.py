"""What every layer needs: threads, checks of options, and stored state."""
