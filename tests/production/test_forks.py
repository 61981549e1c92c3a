"""A forked child works with whatever it inherits."""

from processes import last_line


def test_child_finds_a_lock_free_that_another_thread_held():
    program = """
    from reglue.core.forking import new_lock

    theirs, ours = new_lock(), new_lock()
    holder = threading.Thread(target=theirs.acquire)
    holder.start()
    holder.join()
    with ours:
        print(in_child(lambda: (theirs.acquire(), ours.release())))
    """
    assert last_line(program) == "0"
