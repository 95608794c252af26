//! Do pictures get as many tokens as the model's processor gives them, and in the same places?

use logitdiff_core::internal::wording::count;
use logitdiff_files::Result;

use crate::conversation::{Conversation, Message, Part, Role};
use crate::excerpt::excerpts;
use crate::library::{Draw, Library, Offer, Process};
use crate::outcome::{Finding, Outcome, Pattern};
use crate::server::{Prompt, Server};
use crate::sides::Sides;
use serde_json::json;

/// No side is a multiple of a usual patch. One is smaller than any model's least size, one wide and one tall.
const SIZES: [&[(usize, usize)]; 3] = [&[(45, 37)], &[(613, 201)], &[(131, 347), (251, 97)]];
/// One comes before each picture, and one after the last.
const WORDS: [&str; 3] = ["Look here.", "Describe it.", "Compare both."];

pub struct Request {
    pub conversation: Conversation,
    /// As in "one picture of 45x37".
    pub description: String,
    words: &'static [&'static str],
}

/// The requests with pictures, which `compare` sends too.
pub fn requests(library: &dyn Library) -> Offer<Vec<Request>> {
    let mut requests = Vec::new();
    for sizes in SIZES {
        let mut parts = vec![Part::Text(WORDS[0].to_owned())];
        for (&(width, height), after) in sizes.iter().zip(&WORDS[1..]) {
            match library.draw(Draw { width, height })? {
                Ok(url) => parts.extend([Part::Image(url), Part::Text((*after).to_owned())]),
                Err(reason) => return Ok(Err(reason)),
            }
        }
        let named = Vec::from_iter(sizes.iter().map(|(width, height)| format!("{width}x{height}")));
        requests.push(Request {
            conversation: Conversation::of([Message::of_parts(Role::User, parts)]),
            description: format!("{} of {}", count(sizes.len(), "picture"), named.join(" and ")),
            words: &WORDS[..=sizes.len()],
        });
    }
    Ok(Ok(requests))
}

pub(crate) fn check_images(sides: &Sides) -> Result<Outcome> {
    let (true, Some(server)) = (sides.reference.reads_pictures, sides.server()) else {
        let reason = if sides.reference.reads_pictures {
            "only a server can be sent pictures"
        } else {
            "the model reads none"
        };
        return Ok(Outcome::skipped(reason));
    };
    let mut outcome = Outcome::default();
    if let Err(reason) = try_all(sides, server, &mut outcome)? {
        outcome.doubt(
            format!("pictures could not be checked, as {reason}"),
            "Install torch, pillow and what else the model's processor needs.",
        );
    }
    Ok(outcome)
}

fn try_all(sides: &Sides, server: &dyn Server, outcome: &mut Outcome) -> Offer<()> {
    let requests = match requests(sides.library)? {
        Ok(requests) => requests,
        Err(reason) => return Ok(Err(reason)),
    };
    let (mut compared, mut has_only_counts) = (0, false);
    for request in &requests {
        let prompt = match server.api().read(&request.conversation)? {
            Ok(prompt) => prompt,
            Err(refusal) => {
                if !outcome.doubt_if_broken("pictures", &refusal) {
                    outcome.leave_out(format!("pictures, as {}", refusal.words));
                }
                continue;
            }
        };
        let (folder, body) = (sides.tokenizer().folder, request.conversation.body(&json!({})));
        let wanted = match sides.library.process(Process { folder, body })? {
            Ok(ids) => ids,
            Err(reason) => return Ok(Err(reason)),
        };
        has_only_counts |= !matches!(prompt, Prompt::Ids(_));
        compared += 1;
        if let Some((clause, look_at, shown)) = flaw_in(sides, server, request, &wanted, &prompt)? {
            let finding = Finding::new(Pattern::Media, format!("the server {clause}"), look_at);
            outcome.find(finding.showing(format!("A request with {} shows it.", request.description), shown));
        }
    }
    if compared > 0 {
        outcome.is_inexact = true;
        let how = if has_only_counts { "counts" } else { "ids" };
        outcome
            .checked
            .push(format!("{}, by their {how}", count(compared, "request")));
        outcome.notes.push(
            "Tokens do not show a picture's pixels. `logitdiff compare` with the same two sides scores them."
                .to_owned(),
        );
    }
    Ok(Ok(()))
}

type Flaw = (&'static str, &'static str, [String; 2]);

fn flaw_in(
    sides: &Sides,
    server: &dyn Server,
    request: &Request,
    wanted: &[u32],
    prompt: &Prompt,
) -> Result<Option<Flaw>> {
    // A picture's tokens are all the same, so that is the one that is most often repeated.
    let runs = wanted
        .chunk_by(|one, other| one == other)
        .filter(|run| sides.data.is_added(run[0]));
    let filler = sides
        .data
        .text_of(runs.max_by_key(|run| run.len()).map_or(0, |run| run[0]));
    let reference = sides.decode(wanted)?;
    let (text, marker, length) = match prompt {
        Prompt::Ids(ids) if ids == wanted => return Ok(None),
        Prompt::Ids(ids) => (Some(sides.decode(ids)?), filler.clone(), ids.len()),
        Prompt::Count(length) => match (&sides.ways.picture_marker, server.show(&request.conversation)?) {
            (Some(marker), Ok(Prompt::Text(text))) => (Some(text), marker.clone(), *length),
            _ => (None, String::new(), *length),
        },
        Prompt::Text(_) => return Ok(None),
    };
    if let Some(text) = &text {
        let layouts = [
            layout(&reference, &filler, request.words),
            layout(text, &marker, request.words),
        ];
        if layouts[0] != layouts[1] {
            let look_at = "how parts of a message reach the template, and where placeholders are put";
            return Ok(Some((
                "puts a picture in another place than the model's processor does",
                look_at,
                layouts,
            )));
        }
    }
    let resized = (
        "gives a picture another number of tokens than the model's processor does",
        "how pictures are resized and cut into tiles, and the limits on their size",
    );
    Ok(match text.filter(|_| matches!(prompt, Prompt::Ids(_))) {
        Some(text) => {
            let (clause, look_at) = match reference.matches(&filler).count() == text.matches(&filler).count() {
                true => (
                    "writes other tokens around a picture than the model's processor does",
                    "the template, and the markers around a picture's tokens",
                ),
                false => resized,
            };
            Some((
                clause,
                look_at,
                excerpts(
                    &with_counted_runs(&reference, &filler),
                    &with_counted_runs(&text, &filler),
                ),
            ))
        }
        None => (length != wanted.len()).then(|| {
            (
                resized.0,
                resized.1,
                [wanted.len(), length].map(|number| format!("{} in all", count(number, "token"))),
            )
        }),
    })
}

/// As in "text, picture, text". The tiles of one picture count once.
fn layout(prompt: &str, marker: &str, words: &[&str]) -> String {
    let mut places = Vec::from_iter(prompt.match_indices(marker).map(|(place, _)| (place, "picture")));
    places.extend(words.iter().filter_map(|&own| Some((prompt.find(own)?, own))));
    places.sort_unstable();
    let mut items = Vec::from_iter(places.into_iter().map(|(_, item)| item));
    items.dedup();
    let shown = |item: &&str| {
        if *item == "picture" {
            "[picture]".to_owned()
        } else {
            (*item).to_owned()
        }
    };
    Vec::from_iter(items.iter().map(shown)).join(" ")
}

/// As in `<image>×64`.
fn with_counted_runs(prompt: &str, filler: &str) -> String {
    let (mut shown, mut rest) = (String::new(), prompt);
    while let Some((before, _)) = rest.split_once(filler) {
        let after = rest[before.len()..].trim_start_matches(filler);
        shown += &format!(
            "{before}{filler}×{}",
            (rest.len() - before.len() - after.len()) / filler.len()
        );
        rest = after;
    }
    shown + rest
}
