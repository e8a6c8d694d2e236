"""OpenPBS, PBS Pro and Torque, read through the full text listings."""
