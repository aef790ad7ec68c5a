"""The parts of rules, under PyNeuraLogic's names."""
