//! `guarded` beside plain encoders, at the same quality on what moves.
//!
//! Each clip also has a copy with noise of about 5 levels. A pixel moves if its brightness is more than 25 levels
//! from the clip's median picture. All of our store counts, but only the packets of a peer. Each peer climbs a ladder
//! of CRFs, and its bytes are interpolated at our PSNR on moving pixels. x265 and SVT-AV1 have the settings that
//! `--codec` gives them.

use anyhow::{Result, ensure};
use ripplestream::video::{Effort, Options, Standard};
use ripplestream_benches::{Bench, number, percent};
use ripplestream_video::{Coding, Difference};
use serde_json::{Value, json};

use crate::footage::{VideoBench, X264};
use crate::quality::{Quality, Reference};

/// A plain encoder, and the CRF from which it climbs or descends a ladder in steps.
struct Peer {
    name: &'static str,
    arguments: String,
    crf: i32,
    step: i32,
}

#[derive(Clone, Copy)]
struct Rung {
    bytes: f64,
    quality: Quality,
}

pub fn measure(bench: &mut Bench, only: &[String]) -> Result<()> {
    let (mut ours, mut others) = (Vec::new(), Vec::new());
    let mut gains = [0.0; 4];
    let clips = bench.clips(only)?;
    for clip in &clips {
        bench.clear()?;
        let reference = Reference::of(bench.decode(clip)?)?;
        let summary = bench.ours(&format!("ingest store {clip} --stream ours --preset guarded"))?;
        let stored = || Ok::<_, anyhow::Error>(bench.frames("ours")?.map(|frame| Ok(frame?.picture)));
        let own = Rung { bytes: bench.size("store")? as f64, quality: reference.compare(stored()?)? };
        let mut worst: f64 = 0.0;
        for (original, copy) in bench.decode(clip)?.zip(stored()?) {
            worst = worst.max(Difference::between(&original?, &copy?, &[])?.worst);
        }
        let usual = encode(bench, clip, &reference, X264, 28)?;
        for (method, rung, worst) in [("guarded", own, Some(worst)), ("x264 veryfast, CRF 28", usual, None)] {
            let linked = worst.map(|_| percent(number(&summary["linked"]), number(&summary["items"])));
            ours.push(row(clip, method, rung, [("worst block", worst), ("linked %", linked)]));
        }
        for (peer, gain) in peers().iter().zip(&mut gains) {
            let equal = at_quality(own.quality.moving, peer, |crf| {
                encode(bench, clip, &reference, &peer.arguments, crf)
            })?;
            others.push(row(clip, peer.name, equal, [("times our bytes", Some(equal.bytes / own.bytes))]));
            *gain += (equal.bytes / own.bytes).ln() / clips.len() as f64;
        }
    }
    bench.report("guarded at its defaults", ours);
    bench.report("plain encoders at our PSNR on moving pixels", others);
    let mean = |(peer, gain): (Peer, f64)| json!({ "peer": peer.name, "times our bytes": gain.exp() });
    bench.report("geometric means", peers().into_iter().zip(gains).map(mean).collect());
    Ok(())
}

fn peers() -> [Peer; 4] {
    let ours = |standard: Standard| {
        let coding = Coding { standard, effort: Effort::Normal, ..Options::default().coding() };
        let options = coding.options(768 * 432).into_iter().filter(|(key, _)| *key != "crf");
        let flags = String::from_iter(options.map(|(key, value)| format!(" -{key} {value}")));
        format!("-c:v {}{flags}", standard.encoder())
    };
    [
        Peer { name: "x264 veryfast", arguments: X264.into(), crf: 26, step: 2 },
        Peer {
            name: "our x264, without regions and links",
            arguments: ours(Standard::H264),
            crf: 30,
            step: 2,
        },
        Peer { name: "x265", arguments: ours(Standard::Hevc), crf: 26, step: 2 },
        Peer { name: "SVT-AV1", arguments: ours(Standard::Av1), crf: 40, step: 6 },
    ]
}

/// Only the packets count toward a peer's bytes, and all of the store toward ours.
fn encode(bench: &Bench, clip: &str, reference: &Reference, arguments: &str, crf: i32) -> Result<Rung> {
    bench.ffmpeg(&format!("-i {clip} {arguments} -crf {crf} peer.mp4"))?;
    Ok(Rung {
        bytes: bench.packet_bytes("peer.mp4")?,
        quality: reference.compare(bench.decode("peer.mp4")?)?,
    })
}

/// Finds the two rungs that a PSNR on moving pixels lies between, and interpolates.
fn at_quality(psnr: f64, peer: &Peer, encode: impl Fn(i32) -> Result<Rung>) -> Result<Rung> {
    let (mut crf, mut near) = (peer.crf, encode(peer.crf)?);
    let is_finer = near.quality.moving > psnr;
    let far = loop {
        crf += if is_finer { peer.step } else { -peer.step };
        ensure!((1..=63).contains(&crf), "{} never has {psnr} dB", peer.name);
        match encode(crf)? {
            next if (next.quality.moving > psnr) == is_finer => near = next,
            next => break next,
        }
    };
    let share = (psnr - near.quality.moving) / (far.quality.moving - near.quality.moving);
    let between = |figure: fn(Rung) -> f64| figure(near) + share * (figure(far) - figure(near));
    let quality =
        Quality { moving: psnr, whole: between(|it| it.quality.whole), ssim: between(|it| it.quality.ssim) };
    Ok(Rung { bytes: between(|it| it.bytes.ln()).exp(), quality })
}

fn row<const N: usize>(
    clip: &str,
    method: &str,
    Rung { bytes, quality }: Rung,
    more: [(&str, Option<f64>); N],
) -> Value {
    let mut row = json!({
        "clip": clip,
        "method": method,
        "bytes": bytes as u64,
        "PSNR, moving": quality.moving,
        "PSNR, whole": quality.whole,
        "SSIM": format!("{:.4}", quality.ssim),
    });
    more.into_iter().for_each(|(key, figure)| row[key] = figure.into());
    row
}
