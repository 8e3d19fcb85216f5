//! From a text or a conversation to tokens.

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, ErrorKind, Value, context};
use tokenizers::Tokenizer;

use crate::{Error, Result};

/// The most steps of a chat template, which comes with the model and could loop for ever.
const FUEL: u64 = 10_000_000;

/// A model's tokenizer and chat template.
pub struct Text {
    /// The tokenizer.
    pub tokenizer: Tokenizer,
    /// The tokens that end a text or a turn.
    pub ends: Vec<u32>,
    pub(crate) template: Option<String>,
    pub(crate) start: Option<u32>,
    pub(crate) adds_start: bool,
}

/// One turn of a conversation.
pub struct Message {
    /// `system`, `user` or `assistant`.
    pub role: &'static str,
    /// What was said.
    pub content: String,
}

impl Text {
    fn encode(&self, text: &str, is_whole: bool) -> Result<Vec<u32>> {
        let encoded = self.tokenizer.encode(text, is_whole).map_err(Error::new)?;
        Ok(encoded.get_ids().to_vec())
    }

    /// The tokens of a raw text. An empty one starts a new text.
    pub fn prompt(&self, text: &str) -> Result<Vec<u32>> {
        let tokens = self.encode(text, true)?;
        let start = self.start.filter(|_| self.adds_start || tokens.is_empty());
        Ok(start.into_iter().chain(tokens).collect())
    }

    /// Refuses a model that has no chat template.
    pub fn template(&self) -> Result<&str> {
        let lack = || Error::new("the model has no chat template; give it a --prompt to continue");
        self.template.as_deref().ok_or_else(lack)
    }

    /// The tokens of a conversation, up to the start of the model's next turn.
    pub fn conversation(&self, messages: &[Message]) -> Result<Vec<u32>> {
        let failed = |cause| Error::new(format!("the model's chat template failed: {cause}"));
        let mut environment = Environment::new();
        let syntax = SyntaxConfig::builder()
            .trim_blocks(true)
            .lstrip_blocks(true)
            .build();
        environment.set_syntax(syntax.map_err(failed)?);
        environment.set_fuel(Some(FUEL));
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |message: String| {
            Err::<Value, _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        let token = |id: Option<u32>| {
            id.and_then(|id| self.tokenizer.id_to_token(id))
                .unwrap_or_default()
        };
        let messages = messages
            .iter()
            .map(|it| context! { role => it.role, content => it.content.as_str() });
        let variables = context! {
            messages => Vec::from_iter(messages),
            add_generation_prompt => true,
            bos_token => token(self.start),
            eos_token => token(self.ends.first().copied()),
        };
        self.encode(
            &environment
                .render_str(self.template()?, variables)
                .map_err(failed)?,
            false,
        )
    }
}
