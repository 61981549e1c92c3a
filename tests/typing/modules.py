import logging
from pathlib import Path
from typing import Any, NamedTuple, assert_type

import numpy as np

import mxnet as mx
from mxnet import nd

net = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2), name="softmax")
train = mx.io.NDArrayIter(np.ones((8, 3)), nd.zeros(8), batch_size=4, shuffle=True)
table = mx.io.CSVIter(data_csv=Path("x.csv"), data_shape=(3,), batch_size=4, label_name="y")
module = mx.mod.Module(net, context=[mx.cpu(0), mx.cpu(1)], logger=logging.getLogger())
module.fit(
    train,
    table,
    ["acc", mx.metric.F1()],
    batch_end_callback=[mx.callback.Speedometer(4)],
    epoch_end_callback=mx.callback.do_checkpoint("model"),
    optimizer_params={"learning_rate": 0.1},
    initializer=mx.init.Xavier(),
    num_epoch=3,
)
assert_type(module.score(train, "acc"), list[tuple[str, Any]])
assert_type(module.get_params()[0]["w"], nd.NDArray)
symbol, arguments, auxiliary = mx.model.load_checkpoint("model", 3)
assert_type(symbol, mx.sym.Symbol)
module.bind([("data", (1, 3))], train.provide_label)
module.set_params(arguments, auxiliary)


class Bare(NamedTuple):
    data: list[nd.NDArray]


module.forward(Bare([nd.ones((1, 3))]))
accuracy = mx.metric.create("acc")
for batch in train:
    assert_type(batch, mx.io.DataBatch)
    module.forward(batch)
    accuracy.update(batch.label, module.get_outputs())
    module.get_outputs()[0].asnumpy()[: 4 - batch.pad]


class Mine(mx.metric.EvalMetric):
    def update(self, labels: list[nd.NDArray], preds: list[nd.NDArray]) -> None:
        self.num_inst += len(labels)


store = mx.kv.create("local")
store.init(3, nd.ones(2))
store.push([3], [[nd.ones(2), nd.ones(2)]])
assert_type(store.rank, int)
image = mx.image.resize_short(mx.image.imread("cat.jpg"), 256)
assert_type(mx.image.center_crop(image, (224, 224))[0], nd.NDArray)

module.fit(train, num_epoch="3")  # type: ignore[arg-type]
module.fit(train, epochs=3)  # type: ignore[call-arg]
module.fit(nd.ones((8, 3)), num_epoch=3)  # type: ignore[arg-type]
module.forward(nd.ones((1, 3)))  # type: ignore[arg-type]
module.get_outputs().asnumpy()  # type: ignore[union-attr]
mx.mod.Module(net, context="cpu")  # type: ignore[arg-type]
mx.io.CSVIter(data_csv="x.csv", batch_size=4)  # type: ignore[call-arg]
mx.io.ImageRecordIter(path_imgrec="x", data_shape=(3, 8, 8), batch_size=4, rand_miror=True)  # type: ignore[call-arg]
next(train).labels  # type: ignore[attr-defined]
mx.metric.Accuracy().update(1, 2)  # type: ignore[arg-type]
store.pull(3, out=np.ones(2))  # type: ignore[arg-type]
mx.image.imresize("cat.jpg", 8, 8)  # type: ignore[arg-type]
