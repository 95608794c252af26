//! The conversations that are tried, the plainest first.

use logitdiff_files::Result;

use super::switches::with_switches;
use crate::conversation::{Call, Content, Conversation, Ending, Message, Part, Role};
use crate::samples::{
    ANSWER, CLOCK, ORDER, ORDER_CALL, QUESTION, WEATHER, WEATHER_CALL, after_reasoning, assistant, calling, system,
    user,
};
use crate::sides::Sides;

const RULE: &str = "Answer briefly.";
const NEXT_QUESTION: &str = "And that of Peru?";

pub fn all(sides: &Sides) -> Result<Vec<Conversation>> {
    let mut all = of_text();
    all.retain(|own| !(sides.ways.are_unknown && own.ending == Ending::Prefill));
    all.extend(with_reasoning());
    if sides.ways.runs_jinja {
        all.extend(only_for_jinja());
        let plain = [Conversation::of_question(QUESTION), with_reasoning().remove(0)];
        all.extend(with_switches(sides, &plain)?);
    }
    let shows = |conversation: &Conversation, word: &str| -> Result<bool> {
        Ok(sides
            .renderer()
            .render(conversation)?
            .is_ok_and(|prompt| prompt.contains(word)))
    };
    // A template without tools leaves it to the engine what to do with them.
    for conversation in with_tools() {
        if shows(
            &conversation,
            if conversation.has_calls() {
                "Lyon"
            } else {
                WEATHER_CALL.name
            },
        )? {
            all.push(conversation);
        }
    }
    Ok(all)
}

pub fn several_turns() -> Conversation {
    Conversation::of([user(QUESTION), assistant(ANSWER), user(NEXT_QUESTION)])
}

pub fn offering(tools: &[&'static str], messages: impl IntoIterator<Item = Message>) -> Conversation {
    Conversation::of(messages).with(|own| own.tools = tools.to_vec())
}

fn of_text() -> Vec<Conversation> {
    let parts =
        |role, texts: &[&str]| Message::of_parts(role, texts.iter().map(|&text| Part::Text(text.to_owned())).collect());
    let prefilled =
        Conversation::of([user(QUESTION), assistant("The capital is")]).with(|own| own.ending = Ending::Prefill);
    let lists = [
        vec![user(QUESTION)],
        vec![system(RULE), user(QUESTION)],
        several_turns().messages,
        vec![
            system(RULE),
            user(QUESTION),
            assistant(ANSWER),
            user(NEXT_QUESTION),
            assistant("Lima."),
            user("Thanks!"),
        ],
        vec![user("  What is it?\n\n")],
        vec![
            system("\n Be brief. \n"),
            user(QUESTION),
            assistant("\n Paris. \n"),
            user(NEXT_QUESTION),
        ],
        vec![user("Is <b>\"a\" & 'b'</b> \\n {{ x }} é 你好 🦙\r\n\tfine?")],
        vec![user("")],
        vec![user(QUESTION), assistant(""), user(NEXT_QUESTION)],
        vec![parts(Role::User, &[QUESTION])],
        vec![parts(Role::User, &["Here is a question.", QUESTION])],
        vec![
            parts(Role::System, &[RULE]),
            user(QUESTION),
            parts(Role::Assistant, &[ANSWER]),
            user(NEXT_QUESTION),
        ],
    ];
    lists.into_iter().map(Conversation::of).chain([prefilled]).collect()
}

fn with_reasoning() -> Vec<Conversation> {
    let in_content = assistant("<think>\nThey ask for a capital.\n</think>\n\nParis.");
    let answers = [after_reasoning(assistant(ANSWER)), in_content];
    answers
        .map(|answer| Conversation::of([user(QUESTION), answer, user(NEXT_QUESTION)]))
        .into()
}

/// Other engines merge or move such messages before any template sees them.
fn only_for_jinja() -> [Conversation; 3] {
    [
        Conversation::of([system(""), user(QUESTION)]),
        Conversation::of([user(QUESTION), user(NEXT_QUESTION)]),
        Conversation::of([user(QUESTION), assistant(ANSWER), system(RULE), user(NEXT_QUESTION)]),
    ]
}

fn with_tools() -> [Conversation; 9] {
    let result = |call: Call, text| Message::new(Role::Tool(call), text);
    let (question, weather) = (user("Will it rain?"), result(WEATHER_CALL, "Dry, 21 °C"));
    let call = calling("", &[WEATHER_CALL]);
    let with_null = Message {
        content: Content::Null,
        ..call.clone()
    };
    let one_call = |call: Message| offering(&[WEATHER], [question.clone(), call, weather.clone()]);
    let both = calling("", &[WEATHER_CALL, ORDER_CALL]);
    let sent = result(ORDER_CALL, r#"{"sent": true, "at": null}"#);
    [
        offering(&[WEATHER], [question.clone()]),
        offering(&[WEATHER, ORDER, CLOCK], [system(RULE), question.clone()]),
        one_call(call.clone()),
        one_call(with_null),
        one_call(calling("Let me look.", &[WEATHER_CALL])),
        one_call(after_reasoning(call.clone())),
        one_call(after_reasoning(call)).with(|own| own.messages.extend([assistant("No."), user(QUESTION)])),
        offering(
            &[WEATHER, ORDER],
            [question.clone(), both, weather.clone(), sent.clone()],
        ),
        one_call(calling("", &[WEATHER_CALL])).with(|own| {
            own.tools.push(ORDER);
            own.messages.extend([calling("", &[ORDER_CALL]), sent]);
        }),
    ]
}
