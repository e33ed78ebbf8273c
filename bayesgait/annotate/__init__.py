"""The local annotation page. Private."""
