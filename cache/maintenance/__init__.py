"""The work of the commands that look after a cache, one file each: `status`, `verification`, `gc` and `packing`."""
