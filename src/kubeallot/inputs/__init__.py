"""Reading files, in subpackages by what they hold."""
