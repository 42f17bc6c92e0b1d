"""Where rows lie in time: the periods that their times stand for, and the times that users name."""
