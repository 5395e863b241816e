"""From one scalar format to another."""
