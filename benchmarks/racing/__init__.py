"""The parts of the race: the lab, the workloads and the contenders."""
