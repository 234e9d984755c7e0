//! Takes credentials and home folders out of text that is about to be shared.

use std::sync::LazyLock;

use regex::Regex;

/// A name that says that its value is secret. A tokenizer's `pad_token` and a state dict's `key` do not.
macro_rules! secret_name {
    () => {
        r"\b(?: [A-Z0-9_]*(?:TOKEN|_KEY|_PAT)
            | (?i: [\w-]*(?: secret(?:[-_]?key)? | passw(?:or)?d | (?:api|access|private|account|wandb)[-_]?key
                          | (?:auth|access|api|hf|hub|session|security|refresh)[-_]?token | credentials? | signature )
                 | token | sig ) )"
    };
}

/// Each pattern with its replacement, applied in order.
const SECRETS: [(&str, &str); 8] = [
    (r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\z)", "REDACTED"),
    // The user and password of a URL.
    (r"(://)[^/\s@]+@", "${1}REDACTED@"),
    (r"(?i)\b(Bearer\s+|Authorization\W{1,4}(?:Basic|Token)\s+)[-\w.~+/=]{8,}", "${1}REDACTED"),
    // Tokens that announce themselves: Hugging Face, OpenAI and Anthropic, GitHub, GitLab, Slack, AWS, Google, NGC, JWT.
    (
        r"(?x)\b(?: hf_[A-Za-z0-9]{20,} | sk-[-\w]{20,} | gh[pousr]_\w{20,} | github_pat_\w{20,} | glpat-[-\w]{16,}
            | xox[a-z]-[-\w]{10,} | (?:AKIA|ASIA)[A-Z0-9]{16} | AIza[-\w]{30,} | ya29\.[-\w]{20,} | nvapi-[-\w]{20,}
            | wandb_v1_\w{20,} | eyJ[-\w]{8,}\.[-\w]{8,}\.[-\w]+ )",
        "REDACTED",
    ),
    (
        concat!(
            "(?x)(",
            secret_name!(),
            r#"["']? \]? [\x20\t]* (?: :\x20?(?:str|Optional\[str\]|str\x20\|\x20None)\x20*= | [=:] ) [\x20\t]* )
               (?: "[^"\n]+" | '[^'\n]+' | [^\s"'&,;)}]{4,} )"#
        ),
        "${1}REDACTED",
    ),
    // As our own evidence states a setting.
    (concat!("(?x)(", secret_name!(), r"`\x20(?:is|defaults\x20to)\x20) [^\n`(]+ (\x20\()"), "${1}REDACTED${2}"),
    (
        r"(?i)(--[\w-]*(?:(?:auth|access|api|hf|hub|session)[-_]token|password|secret|(?:api|access|secret|wandb)[-_]?key)\s+|--token\s+)[^-\s]\S+",
        "${1}REDACTED",
    ),
    // A W&B key is 40 hex digits. So is a commit, which is worth less here than the key.
    (r"\b[0-9a-f]{40}\b", "REDACTED"),
];
/// A word that was cut short may be the start of a secret that no pattern would now recognise.
const CUT_WORD: (&str, &str) = (r"\S+…", "…");
const HOMES: [(&str, &str); 2] = [
    // Clusters mount homes under other roots, as in /gpfs/home2/ada, or file them by initial, as in /global/homes/a/ada.
    (r#"(^|[^\w./~-]|file://)(?:/[\w.-]+)*?/(?:homes?\d*|[Uu]sers)(?:/\w/|/)[^/\s"'`:,;)\]]+"#, "${1}~"),
    (r#"(?i)\b[A-Z]:[\\/]+Users[\\/]+(?:[^\\/\n"':]+([\\/])|[^\\/\s"':]+)"#, "~${1}"),
];

type Patterns = Vec<(Regex, &'static str)>;

fn compile((pattern, replacement): (&str, &'static str)) -> (Regex, &'static str) {
    (Regex::new(pattern).expect("the pattern is valid"), replacement)
}

/// Unicode's words take a tenth of a second to compile, and put a file with one accent through the slowest matcher.
fn compile_as_ascii((pattern, replacement): (&str, &'static str)) -> (Regex, &'static str) {
    compile((
        &pattern.replace(r"\b", r"(?-u:\b)").replace(r"\w", "[0-9A-Za-z_]").replace(r"\W", "[^0-9A-Za-z_]"),
        replacement,
    ))
}

fn replace(text: &str, patterns: &Patterns) -> String {
    let apply = |text: String, (pattern, replacement): &(Regex, &str)| pattern.replace_all(&text, *replacement).into();
    patterns.iter().fold(text.to_owned(), apply)
}

pub fn redact(text: &str) -> String {
    static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
        let own_home = std::env::home_dir().filter(|home| home.parent().is_some());
        let own_home = own_home.map(|home| format!(r"(^|[^\w./~-]){}\b", regex::escape(&home.to_string_lossy())));
        let own_home = own_home.iter().map(|pattern| (pattern.as_str(), "${1}~"));
        own_home.chain([CUT_WORD]).map(compile).chain(SECRETS.map(compile_as_ascii)).chain(HOMES.map(compile)).collect()
    });
    replace(text, &PATTERNS)
}

/// For text that stays on the user's machine, where paths may remain.
pub fn without_secrets(text: &str) -> String {
    static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| SECRETS.map(compile_as_ascii).into());
    replace(text, &PATTERNS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_and_homes_go() {
        let filler = "a1B2".repeat(9);
        for (text, expected) in [
            (format!("bad token hf_{filler}."), "bad token REDACTED."),
            (format!("WANDB_API_KEY={filler} python"), "WANDB_API_KEY=REDACTED python"),
            (format!("{{'aws_secret_access_key': '{filler}'}}"), "{'aws_secret_access_key': REDACTED}"),
            (format!("login(token=\"{filler}\")"), "login(token=REDACTED)"),
            (format!("--hub_token {filler} --lr 1"), "--hub_token REDACTED --lr 1"),
            (format!("--secret-key {filler}"), "--secret-key REDACTED"),
            (
                format!("environ[\"AWS_SECRET_ACCESS_KEY\"] = \"{filler}\""),
                "environ[\"AWS_SECRET_ACCESS_KEY\"] = REDACTED",
            ),
            (format!("api_key: Optional[str] = \"{filler}\""), "api_key: Optional[str] = REDACTED"),
            (format!("PASSWORD   = '{filler}'"), "PASSWORD   = REDACTED"),
            (format!("`api_key` is {filler} (conf.yaml:1)"), "`api_key` is REDACTED (conf.yaml:1)"),
            (format!("Authorization: Bearer {filler}"), "Authorization: Bearer REDACTED"),
            (format!("s3://b/k?X-Amz-Signature={filler}&x=1"), "s3://b/k?X-Amz-Signature=REDACTED&x=1"),
            ("https://ada:pw@example.com/x".into(), "https://REDACTED@example.com/x"),
            ("File \"/home/ada/train.py\"".into(), "File \"~/train.py\""),
            ("'/gpfs/home2/ada/a' and /Users/ada".into(), "'~/a' and ~"),
            ("/global/homes/a/ada/run".into(), "~/run"),
            (r"C:\Users\Ada L\train.py".into(), r"~\train.py"),
        ] {
            assert_eq!(redact(&text), expected);
        }
    }

    #[test]
    fn what_the_reader_needs_stays() {
        for text in [
            "Missing key(s) in state_dict: \"embed_tokens.weight\"",
            "KeyError: 'model.layers.0.self_attn.key.weight'",
            "pad_token='<pad>', max_tokens=4096, key=state",
            "src/users/models.py",
        ] {
            assert_eq!(redact(text), text);
        }
    }
}
