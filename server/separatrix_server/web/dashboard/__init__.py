"""What the dashboard needs beyond the RPCs. Its pages are in web/static."""
