"""Layered artwork from a directory of images or a Photoshop, OpenRaster, Krita or Aseprite file."""
