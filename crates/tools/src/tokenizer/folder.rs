//! Folds the settings that transformers keeps beside a `tokenizer.json` into that file's own form, so that
//! the operator needs nothing else.

use std::collections::BTreeMap;
use std::path::Path;

use sardonyx_data::read_json;
use sardonyx_ops::subword::tokenize::parse;
use sardonyx_tensor::{Result, bail, err};
use serde_json::{Value as Json, json};

use super::class::Class;

/// In the order in which transformers adds those that the vocabulary lacks.
const ROLES: [&str; 7] = ["bos", "eos", "unk", "sep", "pad", "cls", "mask"];

/// transformers writes 1e30 as the length of a model that has no limit.
const NO_LIMIT: f64 = 1e18;

pub(super) struct Folder {
    /// `tokenizer_config.json`, with the older `special_tokens_map.json` merged in.
    settings: Json,
    /// `config.json`.
    model: Json,
    /// The older `added_tokens.json`, which has an id for each text.
    added: Json,
}

impl Folder {
    /// None if the folder has no settings.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let read = |name: &str| {
            let path = folder.join(name);
            match path.symlink_metadata().is_ok().then(|| read_json(&path)).transpose()? {
                Some(json) if !json.is_object() => bail!(Format, "{} is not a JSON object", path.display()),
                json => Ok(json.unwrap_or_default()),
            }
        };
        let (mut settings, model, mut added) =
            (read("tokenizer_config.json")?, read("config.json")?, Json::Null);
        if settings.is_null() && model["model_type"].is_null() {
            return Ok(None);
        }
        if settings["added_tokens_decoder"].is_null() {
            added = read("added_tokens.json")?;
            for (key, token) in entries(&read("special_tokens_map.json")?) {
                settings[key] = token.clone();
            }
        }
        Ok(Some(Self { settings, model, added }))
    }

    /// The contents of a `tokenizer.json` that does alone what this one does with the settings.
    pub fn apply(&self, contents: &[u8]) -> Result<Vec<u8>> {
        parse(contents)?;
        let mut file: Json = serde_json::from_slice(contents).map_err(|error| err!(Format, "{error}"))?;
        let name = self.settings["tokenizer_class"].as_str().or(self.model["tokenizer_class"].as_str());
        let name = name.map(|name| name.trim_end_matches("Fast").trim_end_matches("Tokenizer"));
        let class = Class::find(name, self.model["model_type"].as_str(), &file);
        class.rebuild_steps(&mut file, &self.settings);
        file["added_tokens"] = self.added_tokens(&file, class).into();

        let tokenizer = parse(file.to_string().as_bytes())?;
        let token = |role: &str| {
            let text = text_of(&self.special_token(role, class))?.to_owned();
            tokenizer.token_to_id(&text).map(|id| (text, id))
        };
        if let Some(processor) = class.post_processor(&file["post_processor"], token) {
            file["post_processor"] = processor;
        }
        let side = |key: &str, own: &Json, is_left: bool| {
            let side = self.settings[key].as_str().or(own["direction"].as_str());
            if side.map_or(is_left, |side| side.eq_ignore_ascii_case("left")) { "Left" } else { "Right" }
        };
        // The file's own length is only what its last user happened to ask for.
        let limit = self.settings["model_max_length"].as_f64().or(self.settings["max_len"].as_f64());
        file["truncation"] = json!({
            "direction": side("truncation_side", &file["truncation"], false),
            "max_length": limit.filter(|&limit| limit < NO_LIMIT).map_or(0, |limit| limit as u64),
            "strategy": "LongestFirst",
            "stride": 0,
        });
        let own_pad = file["padding"]["pad_id"].as_u64().map(|id| id as u32);
        let pad_id = token("pad").map(|(_, id)| id).or(own_pad).or(token("eos").map(|(_, id)| id));
        file["padding"] = json!({
            "strategy": "BatchLongest",
            "direction": side("padding_side", &file["padding"], class.pads_left(name)),
            "pad_id": pad_id.unwrap_or_else(|| super::usual_pad_id(&tokenizer)),
            "pad_type_id": if name == Some("XLNet") { 3 } else { 0 },
            "pad_token": "",
        });
        if self.settings["split_special_tokens"] == true {
            split_special_tokens(&mut file)?;
        }
        Ok(file.to_string().into_bytes())
    }

    /// Its text, an object with its `content` and flags, or null.
    fn special_token(&self, role: &str, class: Class) -> Json {
        let usual =
            || class.special_tokens().iter().find(|entry| entry.0 == role).map(|entry| entry.1).into();
        self.settings.get(format!("{role}_token")).cloned().unwrap_or_else(usual)
    }

    /// The tokens that are matched in the text before it is split.
    fn added_tokens(&self, file: &Json, class: Class) -> Vec<Json> {
        let roles = ROLES.map(|role| self.special_token(role, class));
        let extra = ["additional_special_tokens", "extra_special_tokens"].map(|key| &self.settings[key]);
        let extra =
            extra.into_iter().flat_map(|extra| items(extra).chain(entries(extra).map(|entry| entry.1)));
        let special: Vec<&Json> = roles.iter().chain(extra).collect();
        let is_special = |text: &str| special.iter().any(|token| text_of(token) == Some(text));

        let older =
            entries(&self.added).map(|(text, id)| (id.as_u64(), added_token(&json!(text), is_special(text))));
        let own = items(&file["added_tokens"]).map(|token| (token["id"].as_u64(), Some(token.clone())));
        let listed = entries(&self.settings["added_tokens_decoder"])
            .map(|(id, token)| (id.parse().ok(), added_token(token, false)));
        let by_id: BTreeMap<_, _> =
            older.chain(own).chain(listed).filter_map(|(id, token)| id.zip(token)).collect();

        let mut tokens: Vec<Json> = by_id.into_values().collect();
        for token in special.iter().filter_map(|token| added_token(token, true)) {
            if tokens.iter().all(|known| known["content"] != token["content"]) {
                tokens.push(token);
            }
        }
        tokens
    }
}

/// An entry of a `tokenizer.json`'s `added_tokens`. The library gives it its id, by its order.
fn added_token(token: &Json, is_special: bool) -> Option<Json> {
    let flag = |key: &str, default: bool| token[key].as_bool().unwrap_or(default);
    let special = is_special || flag("special", false);
    Some(json!({
        "id": 0,
        "content": text_of(token)?,
        "single_word": flag("single_word", false),
        "lstrip": flag("lstrip", false),
        "rstrip": flag("rstrip", false),
        "normalized": flag("normalized", !special),
        "special": special,
    }))
}

/// Has special tokens in the text read as ordinary text. The file cannot say that, but it can omit them.
fn split_special_tokens(file: &mut Json) -> Result<()> {
    if items(&file["added_tokens"]).any(|token| token["special"] != true) {
        let error = err!(
            Unsupported,
            "split_special_tokens cannot be combined with added tokens that are not special"
        );
        return Err(error.with_hint("set it to false in tokenizer_config.json"));
    }
    file["added_tokens"] = json!([]);
    Ok(())
}

fn text_of(token: &Json) -> Option<&str> {
    token.as_str().or(token["content"].as_str())
}

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

fn entries(object: &Json) -> impl Iterator<Item = (&String, &Json)> {
    object.as_object().into_iter().flatten()
}
