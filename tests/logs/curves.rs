//! Failures that show only in the numbers, and the healthy runs that look like them.

use firstfault_engine::attribution::{Attribution, Fault};
use firstfault_engine::report::Severity;

use super::harness::{Files, only_fault, scan};

const NAN: f64 = f64::NAN;

/// Between -1 and 1, and the same on every machine.
fn wobble(step: u64) -> f64 {
    (step.wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 40) as f64
        / 8_388_608.0
        - 1.0
}

fn falling(step: u64) -> f64 {
    (1.0 + 8.0 / (1.0 + step as f64 / 20.0)) * (1.0 + 0.03 * wobble(step))
}

fn nan_from(onset: u64) -> impl Fn(u64) -> f64 {
    move |step| if step < onset { falling(step) } else { NAN }
}

fn lines(steps: std::ops::RangeInclusive<u64>, line: impl Fn(u64) -> String) -> String {
    steps.map(|step| line(step).replace("NaN", "nan") + "\n").collect()
}

fn losses(last: u64, loss: impl Fn(u64) -> f64) -> String {
    lines(1..=last, |step| format!("step {step} loss {:.4}", loss(step)))
}

fn attribute(log: &str) -> Attribution {
    Files::default().with("train.log", log).attribute()
}

#[track_caller]
fn assert_found(log: &str, rule: &str, line: u64) -> Fault {
    let attribution = attribute(log);
    let found =
        Vec::from_iter(attribution.jobs[0].faults.iter().map(|it| (it.explanation.rule.id.clone(), it.root.line)));
    assert_eq!(found, [(rule.to_owned(), line)], "{}", &log[..log.floor_char_boundary(300)]);
    attribution.jobs[0].faults[0].clone()
}

#[track_caller]
fn assert_quiet(log: &str) {
    let attribution = attribute(log);
    let titles = Vec::from_iter(attribution.jobs[0].faults.iter().map(|fault| fault.explanation.text().title));
    assert!(titles.is_empty(), "{titles:?} in {}", &log[..log.floor_char_boundary(300)]);
    assert!(!attribution.jobs[0].curves.series.is_empty(), "no curve in {}", &log[..log.floor_char_boundary(300)]);
}

fn evidence(fault: &Fault) -> String {
    fault.explanation.evidence.join("\n")
}

#[test]
fn a_form_is_learned_from_its_own_lines() {
    type Form = fn(u64, f64) -> String;
    let forms: [(&str, Form); 20] = [
        ("", |step, loss| format!("iter {step}: loss {loss:.4}, time 300.12ms")),
        ("", |step, loss| {
            format!("{{'loss': '{loss:.3}', 'learning_rate': '1e-05', 'epoch': '{}'}}", step as f64 / 64.0)
        }),
        ("", |step, loss| format!("{{\"epoch\": 1, \"update\": {step}, \"loss\": \"{loss:.2}\", \"wps\": \"5000\"}}")),
        ("", |step, loss| {
            format!(" iteration {step:5}/ 900 | lm loss: {loss:.3E} | loss scale: 2.0 | number of nan iterations: 0 |")
        }),
        ("", |step, loss| {
            format!("\x1b[31mstep: {step:2}  \x1b[32mloss: {loss:7.4}  memory: 60.00GiB(75.00%)  tps: 9,100\x1b[39m")
        }),
        ("", |step, loss| {
            format!(
                "2026-03-01 10:00:00,1 - det - INFO - Epoch [2][{step}/400]\tlr: 1e-03, loss_cls: 0.2, loss: {loss:.4}"
            )
        }),
        ("", |step, loss| format!("Train: 3 [{step:4}/99 ( 12%)]  Loss: {loss:.3} (2.20)  Time: 0.3s")),
        ("", |step, loss| format!("s:{step} trl:{loss:.4} lr:0.0003")),
        ("", |step, loss| format!("(step={step:07}) Train Loss: {loss:.4}")),
        ("", |step, loss| format!("Epoch 3:  20%|##   | {step}/99 [00:11<00:44,  1.10s/it, loss={loss:.3}]")),
        ("", |step, loss| format!("{step}/99 [==>...] - ETA: 3s - loss: {loss:.4} - accuracy: 0.1")),
        ("", |step, loss| format!("[1, {step:5}] loss: {loss:.3}")),
        ("", |step, loss| format!("Average loss at step {step}: {loss:.3}")),
        ("", |step, loss| format!("epoch{step} trainLoss=tensor({loss:.4}, device='cuda:0', grad_fn=<MeanBackward0>)")),
        ("", |step, loss| format!("[{step}/99] D_loss: {loss:.3} G_loss: {:.3}", 2.0 * loss)),
        ("", |step, loss| format!("{{\"log\":\"step {step} loss {loss:.3}\\n\",\"stream\":\"stdout\"}}")),
        ("epoch,train/box_loss,train/cls_loss,mAP50-95(B)\n", |step, loss| format!("{step},{loss},{loss},0.01")),
        ("Step\tTraining Loss\tValidation Loss\n", |step, loss| format!("{step}\t{loss:.6}\tNo log")),
        ("| epoch | loss | acc |\n", |step, loss| format!("| {step} | {loss:.3} | 0.5 |")),
        ("  Epoch  GPU_mem  box_loss  Size\n", |step, loss| {
            format!("  {step}/99  2.5G  {loss:.3}  640: 100%|###| 8/8 [00:01<00:00, 4.2it/s]")
        }),
    ];
    for (header, form) in forms {
        assert_quiet(&(header.to_owned() + &lines(1..=60, |step| form(step, falling(step)))));
        let broken = header.to_owned() + &lines(1..=60, |step| form(step, if step < 41 { falling(step) } else { NAN }));
        let fault = assert_found(&broken, "loss-not-finite", 41 + header.lines().count() as u64);
        assert_eq!(fault.severity, Severity::Error, "{}", form(1, 1.0));
    }
}

#[test]
fn a_nan_counts_once_it_stays() {
    let turned_at = |first: u64| losses(50, |step| if step < first { falling(step) } else { NAN });
    assert_eq!(assert_found(&turned_at(50), "loss-not-finite", 50).severity, Severity::Info);
    assert_eq!(assert_found(&turned_at(48), "loss-not-finite", 48).severity, Severity::Error);
    assert!(
        assert_found(&turned_at(1), "loss-not-finite", 1).explanation.text().cause.contains("No reading was finite")
    );
    assert_quiet(&losses(50, |step| if step % 10 == 0 { f64::INFINITY } else { falling(step) }));
}

#[test]
fn a_nan_beside_a_sound_loss_is_no_failure() {
    for rest in ["best_loss: inf", "aux_loss: nan", "val_loss: nan", "avg_loss: nan", "grad_norm: inf", "mAP: nan"] {
        assert_quiet(&lines(1..=60, |step| format!("step {step} loss: {:.4} {rest}", falling(step))));
    }
    assert_quiet(&lines(1..=60, |step| {
        format!("step {step} loss {:.4}\nloss is nan, skipping this batch", falling(step))
    }));
    let source = "    loss = nan\nif loss > inf:\n    best_loss = float('inf')\n".repeat(5);
    assert_quiet(&(source + &losses(30, falling)));
}

#[test]
fn trainers_zero_is_a_nan_when_another_number_says_so() {
    let record = |step: u64, rest: &str| match step {
        ..11 => format!("{{'loss': {:.3}, {}'epoch': 0.{step:02}}}", falling(step), rest.replace("nan", "1.2")),
        _ => format!("{{'loss': 0.0, {rest}'epoch': 0.{step}}}"),
    };
    let fault = assert_found(&lines(1..=16, |step| record(step, "'grad_norm': nan, ")), "loss-not-finite", 11);
    assert!(evidence(&fault).contains("logging_nan_inf_filter"));
    assert_found(
        &(lines(1..=16, |step| record(step, "")) + "{'eval_loss': nan, 'epoch': 0.2}\n"),
        "loss-not-finite",
        11,
    );
}

#[test]
fn a_rank_is_named_only_when_its_loss_broke_before_the_others() {
    let log = |first: fn(u64) -> u64| {
        let line = |step, rank| {
            format!("[rank {rank}] step {step} loss {:.3}", if step < first(rank) { falling(step) } else { NAN })
        };
        lines(1..=30, |step| Vec::from_iter((0..4).map(|rank| line(step, rank))).join("\n"))
    };
    assert_eq!(assert_found(&log(|rank| if rank == 2 { 20 } else { 21 }), "loss-not-finite", 79).root.ranks, [2]);
    assert_eq!(assert_found(&log(|rank| if rank == 3 { 20 } else { 99 }), "loss-not-finite", 80).root.ranks, [3]);
    assert!(assert_found(&log(|_| 20), "loss-not-finite", 77).root.ranks.is_empty());
}

#[test]
fn the_rank_that_prints_most_often_is_not_blamed_for_a_nan() {
    let line = |step: u64, rank| format!("[rank {rank}] step {step} loss {:.3}", nan_from(23)(step));
    let ranks = |step: u64| if step.is_multiple_of(10) { 0..4 } else { 0..1 };
    let log = lines(1..=90, |step| Vec::from_iter(ranks(step).map(|rank| line(step, rank))).join("\n"));
    assert!(assert_found(&log, "loss-not-finite", 29).root.ranks.is_empty());
}

#[test]
fn what_went_wrong_in_one_attempt_does_not_hide_the_next() {
    let run = losses(100, nan_from(40));
    let resumed = lines(31..=100, |step| format!("step {step} loss {:.4}", nan_from(40)(step)));
    let after_resume = format!("{run}Resuming from checkpoint out/step-30\n{resumed}");
    for (log, line) in [(after_resume, 111), (run.repeat(2), 140)] {
        assert_eq!(assert_found(&log, "loss-not-finite", line).severity, Severity::Error);
    }
    assert_found(&(losses(100, falling) + &losses(99, |_| 6.5871)), "loss-never-moves", 101);
}

#[test]
fn a_handled_traceback_ends_behind_any_prefix() {
    let traceback = "Traceback (most recent call last):\n  File \"data.py\", line 3, in load\n    loss = 0.5\nOSError: short read\n";
    for prefix in ["trainer-1  | ", "  0: ", ""] {
        let log = String::from_iter(
            (traceback.to_owned() + &losses(60, nan_from(40))).lines().map(|it| format!("{prefix}{it}\n")),
        );
        let faults = &attribute(&log).jobs[0].faults;
        assert!(faults.iter().any(|it| it.explanation.rule.id == "loss-not-finite" && it.root.line == 44), "{prefix}");
    }
}

#[test]
fn settings_phases_and_earlier_bars_do_not_change_how_a_loss_is_read() {
    let exploding = |step| if step < 60 { falling(step) } else { 500.0 * falling(step) };
    for settings in ["optimizer: Adam(lr=0.001, epsilon=1e-08)", "num_train_timesteps=1000 lr=1e-4"] {
        assert_found(&format!("{settings}\n{}", losses(100, exploding)), "loss-exploded", 61);
    }
    assert_found(
        &lines(1..=100, |step| format!("phase=train step={step} loss={:.4}", exploding(step))),
        "loss-exploded",
        60,
    );

    let bar = "Loading checkpoint shards: 100%|██████████| 2/2 [00:03<00:00,  1.50s/it]\n";
    let log = bar.to_owned() + &lines(1..=100, |step| format!("{{'loss': {:.4}, 'lr': 0.0001}}", nan_from(40)(step)));
    assert_eq!(assert_found(&log, "loss-not-finite", 41).severity, Severity::Error);
}

#[test]
fn the_last_good_checkpoint_is_remembered_past_any_number_of_spoiled_ones() {
    let save = |step: u64| {
        if step.is_multiple_of(10) { format!("\nsaved checkpoint to out/step-{step}") } else { String::new() }
    };
    let log = lines(1..=1000, |step| format!("step {step} loss {:.4}{}", nan_from(100)(step), save(step)));
    assert!(evidence(&assert_found(&log, "loss-not-finite", 109)).contains("from before it: out/step-90"));
}

#[test]
fn the_very_line_is_found_in_a_log_that_is_only_sampled_however_it_is_cut() {
    let line =
        |step| format!("step {step} loss {:.4} | {}", if step < 31_234 { falling(step) } else { NAN }, "-".repeat(90));
    let log = lines(1..=40_000, line);
    let files = Files::default().with("train.log", log.as_str());
    let whole = files.attribute();
    assert_eq!(only_fault(&whole).root.line, 31_234);
    assert!(whole.jobs[0].curves.series[0].points.len() < 300);
    assert_eq!(files.attribute_with(|bytes| scan(bytes.chunks(7_001))).jobs[0].curves, whole.jobs[0].curves);
}

#[test]
fn checkpoints_are_sorted_into_good_and_spoiled() {
    let log = |name: fn(u64) -> String| {
        lines(1..=40, |step| {
            let save = if step % 10 == 0 { format!("\nSaving checkpoint to {}", name(step)) } else { String::new() };
            format!("step {step} loss {:.3}{save}", if step < 25 { falling(step) } else { NAN })
        })
    };
    let facts = evidence(&assert_found(&log(|step| format!("out/step-{step}")), "loss-not-finite", 27));
    assert!(
        facts.contains("not to be used: out/step-30, out/step-40") && facts.contains("before it: out/step-20"),
        "{facts}"
    );
    let facts = evidence(&assert_found(&log(|_| "out/last.pt".to_owned()), "loss-not-finite", 27));
    assert!(facts.contains("written over"), "{facts}");
}

#[test]
fn a_crash_says_what_led_up_to_it() {
    let crash = "Traceback (most recent call last):\n  File \"/w/t.py\", line 3, in <module>\nValueError: Input contains NaN.\n";
    let attribution = attribute(&(losses(30, |step| if step < 20 { falling(step) } else { NAN }) + crash));
    assert!(evidence(only_fault(&attribution)).contains("before this, the loss is NaN from step 20 (train.log:20)"));
}

#[test]
fn an_explosion_counts_when_it_does_not_come_back() {
    let level =
        |step: u64, from: u64, to: f64| if step < from { falling(step) } else { to * (1.0 + 0.05 * wobble(step)) };
    assert_eq!(
        assert_found(&losses(200, |step| level(step, 100, 900.0)), "loss-exploded", 100).severity,
        Severity::Error
    );
    assert_eq!(
        assert_found(&losses(400, |step| level(step, 300, 9.0)), "loss-exploded", 300).severity,
        Severity::Warning
    );
    assert_found(&losses(12, |step| 3f64.powi(step as i32)), "loss-exploded", 2);
    assert_quiet(&losses(200, |step| {
        falling(step) + if step < 100 { 0.0 } else { 1e9 * 0.5f64.powi(step as i32 - 100) }
    }));
}

#[test]
fn losses_that_rise_by_nature_are_left_alone() {
    assert_quiet(&losses(300, |last| (1..=last).map(falling).sum()));
    assert_quiet(&losses(300, |step| if step == 1 { 0.09 } else { falling(step) }));
    assert_quiet(&losses(300, |step| -(step as f64) + wobble(step)));
    let rising = |step: u64| 0.1 * (step * step) as f64 * (1.0 + 0.5 * wobble(step));
    assert_quiet(&lines(1..=100, |step| format!("episode {step} reward {step} loss {:.3}", rising(step))));
    assert_quiet(&lines(1..=100, |step| {
        format!("step {step} Generator Loss: {:.3} Discriminator Loss: 0.1", rising(step))
    }));
    assert_quiet(&lines(1..=90, |step| {
        format!("step {step} loss {:.3} recon_loss {:.3}", rising(step), falling(step))
    }));
    let fold = |scale: f64| lines(1..=50, |epoch| format!("epoch {epoch} loss {:.4}", scale * falling(epoch)));
    assert_quiet(&(fold(1.0) + &fold(100.0)));
}

#[test]
fn a_run_that_went_nan_before_a_good_one_is_a_note() {
    let run = |first: u64| {
        lines(1..=20, |epoch| format!("epoch {epoch} loss {:.3}", if epoch < first { falling(epoch) } else { NAN }))
    };
    assert_eq!(assert_found(&(run(9) + &run(99)), "loss-not-finite", 9).severity, Severity::Info);
}

#[test]
fn nothing_trains_when_the_loss_stays_too() {
    let flat = |step| 7.0 + 0.5 * wobble(step);
    let log =
        |loss: fn(u64) -> f64, rest: &str| lines(1..=80, |step| format!("step {step} loss {:.3} {rest}", loss(step)));
    assert_found(&log(flat, "grad_norm 0.0"), "gradient-is-zero", 1);
    assert_found(&log(flat, "lr 0.000e+00"), "learning-rate-is-zero", 1);
    assert_found(&log(flat, "grad_norm inf"), "gradient-not-finite", 1);
    assert!(evidence(&assert_found(&losses(30, |_| 10f64.ln()), "loss-never-moves", 1)).contains("ln 10"));
    assert_found(
        &lines(1..=30, |epoch| format!("epoch {epoch} loss {:.4}", 0.487 + 0.001 * wobble(epoch))),
        "loss-never-moves",
        1,
    );

    assert_quiet(&log(falling, "grad_norm 0.0"));
    assert_quiet(&log(flat, "lr 0.0000"));
    assert_quiet(&losses(200, |step| 0.9f64.powi(step as i32)));
    assert_quiet(&losses(200, |step| 0.3251 + 0.8f64.powi(step as i32)));
    assert_quiet(&log(|_| 0.0, "grad_norm 0.31 reward 0.5"));
}

#[test]
fn a_resume_must_keep_its_schedule_and_its_level() {
    let rate = |step: u64| 1e-3 * (step as f64 / 20.0).min(1.0 - step as f64 / 400.0);
    let part = |steps, shift: u64, factor: f64| {
        lines(steps, |step| format!("step {step} loss {:.4} lr {:.3e}", factor * falling(step), rate(step - shift)))
    };
    let log = |shift, factor| part(1..=110, 0, 1.0) + "Resuming from out/step-100\n" + &part(101..=140, shift, factor);
    assert_quiet(&log(0, 1.0));
    assert_found(&log(100, 1.0), "schedule-restarted-at-resume", 112);
    assert_found(&log(0, 1.6), "loss-jumped-at-resume", 112);
    assert_found(
        &("resumed from out/step-100\n".to_owned() + &part(101..=140, 100, 1.0)),
        "schedule-restarted-at-resume",
        2,
    );
    assert_quiet(&("resumed from out/step-10\n".to_owned() + &part(11..=40, 0, 1.0)));
    assert_quiet(&("Loaded checkpoint base/model.pt\n".to_owned() + &part(1..=40, 0, 1.0)));
}

#[test]
fn growth_counts_while_it_keeps_on() {
    let log = |rest: fn(f64) -> String| {
        lines(1..=100, |step| format!("step {step} loss {:.3} {}", falling(step), rest(step as f64)))
    };
    assert_found(&log(|step| format!("rss {} MB", 900.0 + 20.0 * step)), "host-memory-grows", 1);
    assert_found(&log(|step| format!("mem: {:.2}GiB", 9.0 + 0.2 * step)), "gpu-memory-grows", 1);
    assert_found(
        &log(|step| format!("time {:.3}s", 0.2 + 0.01 * step + 0.03 * wobble(step as u64))),
        "step-time-grows",
        1,
    );
    assert_quiet(&log(|step| format!("rss {} MB", 900.0 + 80.0 * step.min(30.0))));
    assert_quiet(&log(|step| format!("time {:.1}s", 0.3 * step)));
}

#[test]
fn the_rank_that_waits_for_data_is_the_slow_one() {
    let log = |wait: f64| {
        let line = |step, rank, data| {
            format!("[rank {rank}] step {step} loss {:.3} data_time {data:.3} step_time 1.00", falling(step))
        };
        lines(1..=20, |step| line(step, 0, 0.01) + "\n" + &line(step, 1, wait))
    };
    assert_eq!(assert_found(&log(0.8), "rank-is-slow", 40).root.ranks, [1]);
    assert_quiet(&log(0.05));
}

#[test]
fn saves_and_resumes_are_marked_at_their_own_steps() {
    let part = |steps| lines(steps, |step| format!("step {step} loss {:.4}", falling(step)));
    let log = part(1..=2000)
        + "saved checkpoint a/2000.pt\n"
        + &part(2001..=2100)
        + "resumed from a/2000.pt\n"
        + &part(2001..=2003);
    let marks = Vec::from_iter(attribute(&log).jobs[0].curves.marks.iter().map(|mark| (mark.kind.id(), mark.step)));
    assert_eq!(marks, [("checkpoint", 2000), ("resume", 2001)]);
}

#[test]
fn a_heading_gives_its_counter_to_the_lines_below() {
    let loss = |epoch| if epoch < 35 { falling(epoch) } else { NAN };
    let bars =
        lines(1..=60, |epoch| format!("Epoch {epoch}/60\n469/469 [=====] - 3s 6ms/step - loss: {:.4}", loss(epoch)));
    assert_eq!(assert_found(&bars, "loss-not-finite", 70).explanation.values["when"], "step 469 in epoch 35");
    let blocks = lines(1..=60, |step| format!("[step={step}/60]\n    train/loss={:.4}", loss(step)));
    assert_eq!(
        assert_found(&("epoch: 90\n".to_owned() + &blocks), "loss-not-finite", 71).explanation.values["when"],
        "step 35"
    );
}

#[test]
fn a_new_stage_and_a_search_for_the_rate_are_no_explosions() {
    let stage = |step| if step < 60 { (1, 0.01 * falling(step)) } else { (2, falling(step - 60)) };
    assert_quiet(&lines(1..=120, |step| format!("Stage {} step {step} loss {:.4}", stage(step).0, stage(step).1)));
    let search = |step: u64| {
        format!(
            "step {step} lr {:.2e} loss {:.3}",
            1e-7 * 1.2f64.powi(step as i32),
            2.0 + 1.5f64.powi(step as i32 - 80)
        )
    };
    assert_quiet(&lines(1..=100, search));
}
