"""Where pull requests and issues live: a small protocol, and GitHub behind it."""
