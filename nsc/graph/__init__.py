"""How values flow: from a `Solution` to a `GroundGraph`, and from that to a `GraphLayout`."""
