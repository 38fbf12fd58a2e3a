"""The article and supplement: their statistics, section builders, assembly and rendering."""
