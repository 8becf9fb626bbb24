"""The code committee: which critics are asked, what they are told, and what comes of their findings."""
