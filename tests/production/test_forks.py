"""A forked child works with whatever it inherits."""

import multiprocessing

import pytest

from isolation import isolated
from mxnet import nd
from processes import last_line
from small_models import close, dense_net, sample, small_cnn, stepped_trainer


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


ITERATORS = {
    "processes": "gluon.data.DataLoader(np.arange(40), 2, num_workers=2)",
    "threads": "gluon.data.DataLoader(np.arange(40), 2, num_workers=2, thread_pool=True)",
    "images": "mx.io.ImageRecordIter(path_imgrec='images', data_shape=(3, 4, 4), batch_size=2)",
    "csv": "mx.io.CSVIter(data_csv='csv', label_csv='csv', data_shape=(1,), batch_size=2)",
    "prefetching": "mx.io.PrefetchingIter(Slow(np.zeros(40), np.arange(40), batch_size=2))",
}


def test_parent_and_children_each_go_on_with_an_iterator(tmp_path):
    program = f"""
    class Slow(mx.io.NDArrayIter):
        def getdata(self):
            time.sleep(0.02)
            return super().getdata()

    with mx.recordio.MXRecordIO("images", "w") as writer, open("csv", "w") as csv:
        for number in range(40):
            writer.write(mx.recordio.pack_img((0, number, number, 0), np.zeros((4, 4, 3), "uint8")))
            print(number, " " * 50_000, file=csv)

    def finish():
        rest = [each if isinstance(each, nd.NDArray) else each.label[0] for each in batches]
        assert nd.concat(*rest, dim=0).asnumpy().tolist() == list(range(2, 40))

    outcomes = []
    for making in {list(ITERATORS.values())}:
        batches = iter(eval(making))
        next(batches)
        outcomes += [in_child(finish), in_child(finish, daemon=True)]
        finish()
    print(outcomes)
    """
    assert last_line(program, tmp_path) == str([0, 0] * len(ITERATORS))


def test_child_that_exits_leaves_the_workers_of_its_parent_alone():
    program = """
    loader = gluon.data.DataLoader(np.arange(4), 2, num_workers=1)
    if not (child := os.fork()):
        sys.exit()
    os.waitpid(child, 0)
    print(len(list(loader)))
    """
    assert last_line(program) == "2"


def test_child_forked_while_a_thread_traces_can_call_the_block():
    program = """
    parent, tracing, forked = os.getpid(), threading.Event(), threading.Event()

    class Slow(gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            if os.getpid() == parent:
                tracing.set()
                forked.wait()
            return x * 2

    def call():
        assert [net(nd.ones(1)).asscalar() for _ in range(3)] == [2, 2, 2]

    net = Slow()
    net.hybridize()
    threading.Thread(target=net, args=(nd.ones(1),)).start()
    tracing.wait()
    outcome = in_child(call)
    forked.set()
    print(outcome)
    """
    assert last_line(program) == "0"


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_workers_of_a_prefork_server_share_the_model(backend):
    program = f"""
    import torch

    def serve():
        for _ in range(3):
            assert net(x).asnumpy()[0, 0] == 4096
        private = re.findall(r"Private_Dirty:\\s+(\\d+)", open("/proc/self/smaps_rollup").read())
        assert int(private[0]) // 1024 < 48
        assert net(nd.ones((3, 4096))).asnumpy()[2, 0] == 4096
        net.weight.set_data(net.weight.data() * 2)
        assert net(x).asnumpy()[0, 0] == 8192

    torch.set_num_threads(2)
    net, x = gluon.nn.Dense(4096, in_units=4096), nd.ones((1, 4096))  # 64 MB
    net.initialize(mx.init.One())
    net.optimize_for(x, backend="{backend}")
    net(x)
    print(in_child(serve))
    """
    assert last_line(program) == "0"


def test_child_does_not_trust_a_library_that_was_in_use():
    program = """
    from reglue.core.forking import Activity

    activity = Activity()
    with activity:
        pass
    outcomes = [in_child(lambda: sys.exit(activity.was_at_rest))]
    with activity:
        print(outcomes + [in_child(lambda: sys.exit(activity.was_at_rest))])
    """
    assert last_line(program) == "[1, 0]"


def in_forked_child(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    assert child.exitcode == 0


@isolated(threads=2)
def test_forked_child_computes_after_its_parent_has():
    net, x = small_cnn(), sample(8, 3, 64, 64)
    want = net(nd.array(x)).asnumpy()
    in_forked_child(lambda: close(net(nd.array(x)), want))
    close(net(nd.array(x)), want)


@isolated(threads=2)
def test_forked_child_trains_after_its_parent_has():
    net = dense_net()
    stepped_trainer(net)
    nd.waitall()
    in_forked_child(lambda: (stepped_trainer(net), nd.waitall()))
