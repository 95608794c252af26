//! Tries every conversation, and shrinks those that differ. Many shrink to the same one, which groups them by cause.

use std::collections::HashMap;

use logitdiff_core::internal::wording::count;
use logitdiff_files::Result;
use serde_json::json;

use super::causes::finding;
use super::comparison::{Compared, Comparer, Difference};
use super::conversations::{self, several_turns};
use super::simpler::simpler;
use crate::conversation::Conversation;
use crate::outcome::{Finding, Outcome, Pattern};
use crate::samples::QUESTION;
use crate::server::Server;
use crate::sides::{Candidate, Sides};

/// `are_tokens_sound` is false once the tokens have a fault, which ids and counts would only show again.
pub fn check_templates(sides: &Sides, are_tokens_sound: bool) -> Result<Outcome> {
    if !sides.has_template() {
        return Ok(Outcome::skipped("the model has no chat template"));
    }
    let mut search = Search::new(sides, are_tokens_sound)?;
    if let Candidate::Files(setup) = sides.candidate
        && setup.templates.default.is_none()
    {
        let summary = format!("the {} has no chat template, and the model has one", setup.noun());
        search.outcome.find(Finding::new(
            Pattern::Template,
            summary,
            "chat_template.jinja, which older tools do not read",
        ));
    } else if search.can_render_a_question()? {
        let agreed = search.try_all(&conversations::all(sides)?)?;
        if let Some(server) = sides
            .server()
            .filter(|_| search.outcome.findings.is_empty() && are_tokens_sound)
        {
            // The route that shows prompts is not the one that clients use.
            let with_tools = agreed.iter().find(|own| !own.tools.is_empty());
            for conversation in agreed.iter().take(1).chain(with_tools) {
                search.try_the_chat_route(server, conversation)?;
            }
        }
    }
    Ok(search.outcome)
}

pub fn glance_at_template(sides: &Sides, are_tokens_sound: bool) -> Result<Outcome> {
    let mut search = Search::new(sides, are_tokens_sound)?;
    if sides.has_template() && search.can_render_a_question()? {
        search.try_all(&[several_turns()])?;
    }
    Ok(search.outcome)
}

struct Search<'a> {
    comparer: Comparer<'a>,
    are_tokens_sound: bool,
    has_only_counts: bool,
    /// By each conversation's body.
    compared: HashMap<String, Compared>,
    outcome: Outcome,
}

impl<'a> Search<'a> {
    fn new(sides: &'a Sides<'a>, are_tokens_sound: bool) -> Result<Self> {
        Ok(Self {
            comparer: Comparer::new(sides)?,
            are_tokens_sound,
            has_only_counts: false,
            compared: HashMap::new(),
            outcome: Outcome::default(),
        })
    }

    fn compare(&mut self, conversation: &Conversation) -> Result<Compared> {
        let body = conversation.body(&json!({}));
        if let Some(compared) = self.compared.get(&body) {
            return Ok(compared.clone());
        }
        let (compared, is_a_count) = self.comparer.compare(conversation)?;
        self.has_only_counts |= is_a_count;
        self.compared.insert(body, compared.clone());
        Ok(compared)
    }

    fn can_render_a_question(&mut self) -> Result<bool> {
        let is_server = self.comparer.sides.server().is_some();
        let (reason, next_step) = match self.compare(&Conversation::of_question(QUESTION))? {
            Compared::DoesNotApply(reason) => (
                format!("the model's own template refuses a plain question: {reason:?}"),
                "Check it with apply_chat_template in transformers.",
            ),
            Compared::Declined(words) | Compared::Differs(Difference::Fails(words)) if is_server => (
                format!("the template could not be checked, as {words}"),
                "Check the URL, ,model=NAME on it, and the server's log.",
            ),
            _ if self.has_only_counts && !self.are_tokens_sound => (
                "the template could not be checked by counts while the tokens differ".to_owned(),
                "Mend those first.",
            ),
            _ => return Ok(true),
        };
        self.outcome.doubt(reason, next_step);
        Ok(false)
    }

    /// Returns those that agree.
    fn try_all(&mut self, conversations: &[Conversation]) -> Result<Vec<Conversation>> {
        let (mut agreed, mut differing) = (Vec::new(), 0);
        for conversation in conversations {
            match self.compare(conversation)? {
                Compared::Agrees(notes) => {
                    notes.into_iter().for_each(|note| self.outcome.allow(note));
                    agreed.push(conversation.clone());
                }
                Compared::DoesNotApply(_) => {}
                Compared::Declined(words) => self.outcome.leave_out(format!("some conversations, as {words}")),
                Compared::Differs(Difference::Ids) if !self.are_tokens_sound => agreed.push(conversation.clone()),
                Compared::Differs(difference) => {
                    differing += 1;
                    self.shrink_and_name(conversation.clone(), difference)?;
                }
            }
        }
        let mut coverage = count(agreed.len() + differing, "conversation");
        if differing > 0 {
            coverage = format!("{differing} of {coverage} differ");
        }
        if self.has_only_counts {
            coverage += ", by their counts alone";
            self.outcome.allow(
                "The server shows no prompt, so only its counts of tokens were compared. That is weaker.".to_owned(),
            );
        }
        self.outcome.checked.push(coverage);
        Ok(agreed)
    }

    fn shrink_and_name(&mut self, mut conversation: Conversation, mut difference: Difference) -> Result<()> {
        'shrinking: loop {
            for fewer in simpler(&conversation) {
                if let Compared::Differs(own) = self.compare(&fewer)? {
                    (conversation, difference) = (fewer, own);
                    continue 'shrinking;
                }
            }
            break;
        }
        let finding = finding(&self.comparer, &conversation, &difference)?;
        // Where only the tools differ between two such conversations, the quoted words do too, and the cause does not.
        let opening = |own: &Finding| own.summary.split('"').next().map(str::to_owned);
        let is_alike = |own: &Finding| own.evidence == finding.evidence && opening(own) == opening(&finding);
        if !self.outcome.findings.iter().any(is_alike) {
            self.outcome.find(finding);
        }
        Ok(())
    }

    fn try_the_chat_route(&mut self, server: &dyn Server, conversation: &Conversation) -> Result<()> {
        let wanted = self.comparer.sides.renderer().render(conversation)?.unwrap_or_default();
        match server.api().read(conversation)? {
            Ok(prompt) => {
                if let Compared::Differs(difference) = self.comparer.judge(conversation, &wanted, &prompt)? {
                    let finding = finding(&self.comparer, conversation, &difference)?;
                    let summary = format!("on its chat route, {}", finding.summary);
                    self.outcome.find(Finding { summary, ..finding });
                }
            }
            Err(refusal) => {
                // The answer is cut after one token, which a sound parser may refuse.
                let is_the_parsers = refusal.words.contains("parse");
                if is_the_parsers || !self.outcome.doubt_if_broken("the chat route", &refusal) {
                    self.outcome.leave_out(format!("a real request, as {}", refusal.words));
                }
            }
        }
        Ok(())
    }
}
