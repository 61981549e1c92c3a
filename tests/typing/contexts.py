from typing import assert_type

import mxnet as mx

assert_type(mx.gpu(1), mx.Context)
assert_type(mx.context.num_gpus(), int)
with mx.cpu() as ctx:
    assert_type(ctx.device_type, str)

mx.gpu("0")  # type: ignore[arg-type]
