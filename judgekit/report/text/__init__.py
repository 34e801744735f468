"""Text drawing in any script: font lookup, shaping and rendering."""
