"""Random TensorFlow graphs of nested conditions, loops, calls, arrays and variables."""

import random

import numpy as np

WIDTH = 3
DIALECTS = ("v1 with references", "v1 with resources", "v2")


class Program:
    """Every statement maps (k, x, y) to another: an int32 scalar and two float32 vectors.

    `k` passes through every statement and every effect waits for it, so there is one right answer.
    """

    def __init__(self, tf, seed):
        self.tf, self.rng, self.dialect = tf, random.Random(seed), DIALECTS[seed % 3]
        self.budget = self.rng.randint(4, 14)
        self.graph = tf.Graph()
        was_v2 = tf.control_flow_v2_enabled()
        self._use_v2(self.dialect == "v2")
        try:
            with self.graph.as_default():
                self._build()
        finally:
            self._use_v2(was_v2)

    def _use_v2(self, wanted):
        (self.tf.enable_control_flow_v2 if wanted else self.tf.disable_control_flow_v2)()

    def _build(self):
        tf, by_reference = self.tf, self.dialect == DIALECTS[0]
        self.variables = [tf.Variable(self._vector(), use_resource=not by_reference) for _ in "ab"]
        tf.variables_initializer(self.variables, name="init")
        state = (
            tf.placeholder(tf.int32, [], "k"),
            tf.placeholder(tf.float32, [WIDTH], "x"),
            tf.placeholder(tf.float32, [WIDTH], "y"),
        )
        while self.budget > 0:
            state = self._block(state, depth=0)
        self.results = [tf.identity(part).name for part in state]
        self.contents = [tf.identity(variable).name for variable in self.variables]

    def _vector(self):
        return np.array([self.rng.uniform(-1, 1) for _ in range(WIDTH)], np.float32)

    def _block(self, state, depth):
        for _ in range(self.rng.randint(1, 3)):
            choices = [self._arithmetic, self._write, self._read]
            if self.budget > 0 and depth < 4:
                choices += [self._cond, self._cond, self._case, self._while, self._while]
                choices += [self._collect, self._grow]
                choices += [self._call] * (self.dialect != DIALECTS[0])
            self.budget -= 1
            state = tuple(self.rng.choice(choices)(*state, depth + 1))
        return state

    def _arithmetic(self, k, x, y, depth):
        tf, weights = self.tf, self._vector()
        k = (k * self.rng.randint(2, 9) + self.rng.randint(0, 9)) % 101
        return self.rng.choice(
            [
                lambda: (k, y, x),
                lambda: (k, tf.tanh(x * weights + y) * 0.5, y),
                lambda: (k, x, tf.constant(weights)),
                lambda: (k, x, y * 0.5 + tf.gather(x, k % WIDTH) * 0.25),
                lambda: (k, x * 0.5 + tf.cast(k, tf.float32) / 200, y),
            ]
        )()

    def _effect(self, k, make):
        tf = self.tf
        k = tf.identity(k)  # a control edge cannot enter a branch or a loop, but data can
        with tf.control_dependencies([k]):
            made = make(self.rng.choice(self.variables), k)
        with tf.control_dependencies([made]):
            return tf.identity(k), made

    def _write(self, k, x, y, depth):
        tf = self.tf
        updates = [
            lambda v, k: tf.assign(v, x * 0.75),
            lambda v, k: tf.assign_add(v, y * 0.125),
            lambda v, k: tf.assign_sub(v, x * 0.125),
            lambda v, k: tf.scatter_update(v, [k % WIDTH], y[:1]),
        ]
        return self._effect(k, self.rng.choice(updates))[0], x, y

    def _read(self, k, x, y, depth):
        k, value = self._effect(k, lambda v, k: self.tf.tanh(v))
        return k, x * 0.5 + value * 0.25, y

    def _branch(self, state, depth):
        if self.rng.random() < 0.15:
            return lambda: state
        return lambda: self._block(state, depth)

    def _cond(self, k, x, y, depth):
        tests = [lambda: k % 3 > 0, lambda: x[0] > 0.0625, lambda: self.tf.constant(depth > 1)]
        branches = [self._branch((k, x, y), depth) for _ in "tf"]
        return self.tf.cond(self.rng.choice(tests)(), *branches)

    def _case(self, k, x, y, depth):
        first, second, last = (self._branch((k, x, y), depth) for _ in range(3))
        if self.dialect == DIALECTS[0]:  # a reference cannot enter a function
            return self.tf.case([(k % 5 < 1, first), (k % 5 < 3, second)], last)
        return self.tf.switch_case(k % 5 - 1, [first, second, last])

    def _loop(self, trips, body, variables, **options):
        def goes_on(i, *_):
            if asks_a_branch:
                return self.tf.cond(i < 1, lambda: i < trips, lambda: trips > i)
            return i < trips

        asks_a_branch = self.rng.random() < 0.15
        return self.tf.while_loop(
            goes_on,
            lambda i, *rest: (i + 1, *body(i, *rest)),
            (0, *variables),
            parallel_iterations=self.rng.choice([1, 10]),
            **options,
        )[1:]

    def _while(self, k, x, y, depth):
        def body(i, inner_k, inner_x, inner_y):
            return self._block((inner_k + i, inner_x * 0.5 + y * 0.25, inner_y), depth)

        return self._loop(self.rng.choice([k % 4, 0, 2]), body, (k, x, y))

    def _collect(self, k, x, y, depth):
        def body(i, array, *state):
            state = self._block(state, depth)
            return array.write(i, state[1]), *state

        tf, trips, grows = self.tf, k % 3 + 1, self.rng.random() < 0.5
        array = tf.TensorArray(
            tf.float32, 0 if grows else trips, dynamic_size=grows, element_shape=[WIDTH]
        )
        array, k, x, y = self._loop(trips, body, (array, k, x, y))
        if self.rng.random() < 0.5:
            return k, x, array.read(trips - 1)
        return k, x, tf.reduce_mean(array.stack(), 0)

    def _grow(self, k, x, y, depth):
        def body(i, rows, *state):
            state = self._block(state, depth)
            return tf.concat([rows, state[2][None]], 0), *state

        tf = self.tf
        shapes = tuple(map(tf.TensorShape, ([], [None, WIDTH], [], [WIDTH], [WIDTH])))
        rows, k, x, y = self._loop(k % 3, body, (x[None], k, x, y), shape_invariants=shapes)
        return k, tf.reduce_max(rows, 0), y

    def _call(self, k, x, y, depth):
        function = self.tf.function(lambda *state: self._block(state, depth), autograph=False)
        state = function(k, x, y)
        return function(*state) if self.rng.random() < 0.3 else state


def calls(program, seed):
    """Yield (fetches, feeds) for one session: several inputs, with the variables read between."""
    rng = np.random.default_rng(seed)
    yield "init", {}
    for _ in range(5):
        x, y = rng.uniform(-1, 1, (2, WIDTH)).astype(np.float32)
        yield program.results, {"k:0": rng.integers(101), "x:0": x, "y:0": y}
        yield program.contents, {}
