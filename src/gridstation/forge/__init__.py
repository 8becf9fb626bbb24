"""Where pull requests and issues live: GitHub, Gitea and GitLab, each through its own client program."""
