/** Decides from a command line whether its output is worth diagnosing. */

import { parse } from "shell-quote";

/** Programs and keywords that start another program, named somewhere among their arguments. */
const WRAPPERS = new Set([
  ...["command", "env", "exec", "nice", "nohup", "numactl", "stdbuf", "sudo", "taskset", "time", "timeout", "nsys"],
  ...["conda", "hatch", "mamba", "micromamba", "pdm", "pipenv", "pixi", "poetry", "uv"],
  ...["apptainer", "docker", "podman", "singularity", "salloc", "ssh"],
  ...["do", "else", "if", "then", "until", "while", "{"],
]);

const SEPARATORS = new Set([";", "&", "&&", "||", "|", "|&", "(", ")"]);

/** For a process task, VS Code reports the banner ` *  Executing task: COMMAND`, in the user's language. */
export function withoutTaskBanner(commandLine: string): string {
  return commandLine.replace(/^\s*\* {2}[^:：]*[:：]/, "").trim();
}

/** `patterns` is the `firstfault.terminal.commands` setting. */
export function isWatched(commandLine: string, patterns: readonly string[]): boolean {
  // Shell integration sometimes loses the command line, and a missed failure costs more than a needless watch.
  if (commandLine.trim() === "") return patterns.length > 0;
  const invocations = simpleCommands(commandLine).flatMap(possibleInvocations);
  // `firstfault run` records the job itself, and the other commands quote failures that are already known.
  if (invocations.some(({ program }) => program === "firstfault")) return false;
  return invocations.some((invocation) => patterns.some((pattern) => matches(invocation, pattern)));
}

interface Invocation {
  program: string;
  args: string[];
}

/** The words of each command in a list or pipeline. */
function simpleCommands(commandLine: string): string[][] {
  const oneLine = commandLine.replace(/\\\r?\n/g, " ").replace(/\r?\n/g, ";");
  let words: string[] = [];
  const commands = [words];
  for (const token of tokenise(oneLine)) {
    if (typeof token === "string") words.push(token);
    else if ("pattern" in token) words.push(token.pattern);
    else if ("op" in token && SEPARATORS.has(token.op)) commands.push((words = []));
  }
  return commands;
}

function tokenise(line: string): ReturnType<typeof parse> {
  try {
    // Keeping a variable's name lets `$PYTHON train.py` match.
    return parse(line, (name) => name, { escape: process.platform === "win32" ? "^" : "\\" });
  } catch {
    return line.split(/\s+/);
  }
}

function possibleInvocations(words: string[]): Invocation[] {
  const invocations = words
    .filter((word) => !/^\w+=/.test(word))
    .map((word, index, all) => ({ program: programName(word), args: all.slice(index + 1) }));
  return WRAPPERS.has(invocations[0]?.program ?? "") ? invocations : invocations.slice(0, 1);
}

function programName(word: string): string {
  return word.replace(/^.*[/\\]/, "").replace(/\.exe$/i, "");
}

function matches({ program, args }: Invocation, pattern: string): boolean {
  const [name = "", ...wanted] = pattern.trim().split(/\s+/);
  return wildcard(name, "i").test(program) && wanted.every((word) => args.some((arg) => wildcard(word).test(arg)));
}

function wildcard(pattern: string, flags = ""): RegExp {
  const literals = pattern.split("*").map((literal) => literal.replace(/\W/g, "\\$&"));
  return new RegExp(`^${literals.join(".*")}$`, `s${flags}`);
}
