"""The supplement's section builders. `hibermimo.paper.Overview` and `ModelPages` call them."""
