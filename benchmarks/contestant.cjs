// node contestant.cjs JOB: what contestant.py does, for TF.js's WebGL backend in Chromium.
const path = require('path');
const { chromium } = require('playwright-core');

const job = JSON.parse(process.argv[2]);
const ORIGIN = 'http://benchmark.localhost/';

async function measure({ model, dtype, shape, seconds }) {
  const bytes = await (await fetch('input')).arrayBuffer();
  const values = dtype === 'int32' ? new Int32Array(bytes) : new Float32Array(bytes);
  const artifacts = await tf.io.http(model).load();

  const opened = performance.now();
  tf.enableProdMode();
  await tf.setBackend('webgl');
  const graph = await tf.loadGraphModel(tf.io.fromMemory(artifacts));
  const predict = () => {
    let arrays;
    tf.tidy(() => {
      arrays = [graph.execute(tf.tensor(values, shape, dtype))].flat().map((y) => y.dataSync());
    });
    return arrays;
  };
  const answers = predict().map((array) => Array.from(array));
  const first = performance.now() - opened;

  const times = [];
  for (const until = performance.now() + seconds * 1e3; times.length < 6 || performance.now() < until; ) {
    const started = performance.now();
    predict();
    times.push(performance.now() - started);
  }
  const settled = times.slice(times.length >> 1).sort((a, b) => a - b);
  const { gl } = tf.backend().gpgpu;
  const device = gl.getParameter(gl.getExtension('WEBGL_debug_renderer_info').UNMASKED_RENDERER_WEBGL);
  return JSON.stringify({ figures: { first, warm: settled[settled.length >> 1] }, answers: { ...answers }, device });
}

async function main() {
  const browser = await chromium.launch({
    executablePath: job.browser,
    args: ['--use-gl=angle', '--use-angle=gl-egl', '--ignore-gpu-blocklist', '--enable-gpu'],
  });
  try {
    const page = await browser.newPage();
    await page.route(`${ORIGIN}**`, (route) => {
      const name = route.request().url().slice(ORIGIN.length);
      if (!name) return route.fulfill({ contentType: 'text/html', body: '' });
      return route.fulfill({ path: name === 'input' ? job.input : path.join(path.dirname(job.model), name) });
    });
    await page.goto(ORIGIN);
    await page.addScriptTag({ path: require.resolve('@tensorflow/tfjs/dist/tf.min.js') });
    console.log(await page.evaluate(measure, { ...job, model: ORIGIN + path.basename(job.model) }));
  } finally {
    await browser.close();
  }
}

main();
