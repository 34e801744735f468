"""Color regions: selection, matching, drift measurement and correction. `drift.DriftDetector` is the entry point.

Several modules group pixels by color, and each answers a different question:

| Module                        | Input                      | Question                                           |
|-------------------------------|----------------------------|----------------------------------------------------|
| `color_segmentation`          | one image                  | Which pixels have this color, or each main color?  |
| `color_clusters`              | one image and a region     | Which shades does the region consist of?           |
| `dominant_color`              | one image and a region     | Which exact fill color did the artist choose?      |
| `region_matching`             | a region and another image | Where is the region now, if its color drifted?     |
| `segmentation.region_merging` | superpixels and embeddings | Which superpixels form one object, of any colors?  |

`color_segmentation.compute_shade_distance` is their one definition of a shade of a color. `consistency.auto_regions`
and `workflows.scaffold.element_discovery` only combine the results of `color_segmentation.find_main_colors` with parts.
"""
