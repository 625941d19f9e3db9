// Run typeddev's language server from the selected Python environment.

const { execFile } = require("node:child_process");
const { promisify } = require("node:util");
const vscode = require("vscode");
const { PythonExtension, PVSC_EXTENSION_ID } = require("@vscode/python-extension");
const { LanguageClient } = require("vscode-languageclient/node");

// This fails if the server cannot be imported, and prints the environment's folder unless Python is the system's.
const PROBE = `
import os, sys, typeddev, pygls.lsp.server
if sys.prefix != sys.base_prefix or os.path.isdir(os.path.join(sys.prefix, "conda-meta")):
    print(sys.prefix)
`;
const RETRY = "Try Again";

let client;
let log;
let pythonExtension;
let pending = Promise.resolve();

async function activate(context) {
  log = vscode.window.createOutputChannel("typeddev", { log: true });
  context.subscriptions.push(
    log,
    vscode.commands.registerCommand("typeddev.restart", restart),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("typeddev.python") && restart()),
  );
  if (vscode.extensions.getExtension(PVSC_EXTENSION_ID)) {
    pythonExtension = await PythonExtension.api();
    context.subscriptions.push(pythonExtension.environments.onDidChangeActiveEnvironmentPath(restart));
  }
  await restart();
}

function deactivate() {
  return pending.then(stop);
}

/** Replace the server once earlier restarts have ended, so that two never run at once. */
function restart() {
  pending = pending.then(stop).then(start).catch((error) => log.error(error));
  return pending;
}

async function stop() {
  const stopping = client;
  client = undefined;
  await stopping?.dispose().catch((error) => log.warn(error.message));
}

async function start() {
  const folder = vscode.workspace.workspaceFolders?.[0]?.uri;
  const python = await interpreter(folder);
  const options = { cwd: folder?.fsPath };
  let environment;
  try {
    // Without -P, a file of the project such as random.py would be imported in place of Python's own.
    environment = (await promisify(execFile)(python, ["-P", "-c", PROBE], options)).stdout.trim();
  } catch (error) {
    log.error(error.stderr || error.message);
    explain(python, error);
    return;
  }
  log.info(`Starting the server with ${python}`);
  const args = ["-P", "-m", "typeddev", "lsp", ...(environment ? ["--python", environment] : [])];
  const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "python" }));
  client = new LanguageClient("typeddev", { command: python, args, options }, { documentSelector, outputChannel: log });
  await client.start();
}

/** Return the interpreter that the setting names, or else the selected one, or else the one on PATH. */
async function interpreter(folder) {
  const named = vscode.workspace.getConfiguration("typeddev").get("python");
  if (named) {
    return named.replace("${workspaceFolder}", () => folder?.fsPath ?? ".");
  }
  const environments = pythonExtension?.environments;
  const selected = await environments?.resolveEnvironment(environments.getActiveEnvironmentPath(folder));
  return selected?.executable.uri?.fsPath ?? (process.platform === "win32" ? "python" : "python3");
}

/** Say why the server cannot start, and how to install it. */
async function explain(python, error) {
  const problem = error.stderr
    ? `typeddev's server is not installed for ${python}. It needs Python 3.11 or later. ` +
      `In that environment, run: pip install "/path/to/typeddev[lsp]"`
    : `typeddev cannot run ${python}. Select a Python interpreter, or correct the setting "typeddev.python".`;
  if ((await vscode.window.showWarningMessage(problem, RETRY)) === RETRY) {
    await restart();
  }
}

module.exports = { activate, deactivate };
