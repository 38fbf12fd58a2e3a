"""The article's section builders. `hibermimo.paper.Article` calls them."""
