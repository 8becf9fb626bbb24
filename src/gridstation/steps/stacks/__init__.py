"""Building on changes that have yet to land, and keeping a waiting change mergeable as things move beneath it."""
