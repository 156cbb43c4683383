"""What the search knows of a system and its claim before there is a W."""
