"""The parts of rules. All are nsc's own, under PyNeuraLogic's names."""
