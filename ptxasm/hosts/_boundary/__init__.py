"""The rules that hold between a snippet and every host."""
