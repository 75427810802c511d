"""The networks, their fusion, and the bundle that holds them."""
