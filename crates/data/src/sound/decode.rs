//! Decodes a sound file whole, or not at all.

use std::fmt::Display;
use std::io::{self, Cursor};
use std::panic::catch_unwind;

use sardonyx_format::file::reserve;
use sardonyx_tensor::{Error, Result, err};
use symphonia::core::codecs::audio::AudioDecoderOptions;
use symphonia::core::codecs::audio::well_known::CODEC_ID_MP3;
use symphonia::core::errors::Error as Failure;
use symphonia::core::formats::TrackType;
use symphonia::core::io::MediaSourceStream;

pub(super) struct Sound {
    pub rate: u32,
    /// Values from -1 to 1, of one length.
    pub channels: Vec<Vec<f32>>,
}

pub(super) fn decode(file: &[u8]) -> Result<Sound> {
    if file.starts_with(b"OggS") && file.get(28..36) == Some(b"OpusHead") {
        return Err(err!(Unsupported, "it is Opus, and only Vorbis and FLAC are read from Ogg")
            .with_hint("convert it to .flac or .wav"));
    }
    catch_unwind(|| decode_packets(file)).unwrap_or_else(|_| Err(unreadable("it is damaged")))
}

fn unreadable(why: impl Display) -> Error {
    err!(Format, "it is not a readable WAV, FLAC, MP3 or Ogg file: {why}")
}

fn decode_packets(file: &[u8]) -> Result<Sound> {
    let source = MediaSourceStream::new(Box::new(Cursor::new(file)), Default::default());
    let format = symphonia::default::get_probe().probe(
        &Default::default(),
        source,
        Default::default(),
        Default::default(),
    );
    let mut format = format.map_err(unreadable)?;
    let track =
        format.default_track(TrackType::Audio).cloned().ok_or_else(|| unreadable("it has no sound"))?;
    let codec = track
        .codec_params
        .as_ref()
        .and_then(|codec| codec.audio())
        .ok_or_else(|| unreadable("its codec is unknown"))?;
    // The library would trim an MP3 to its stated length, which is a guess for one from a pipe, and wrong for two that were joined.
    let is_mp3 = codec.codec == CODEC_ID_MP3;
    let decoder = symphonia::default::get_codecs()
        .make_audio_decoder(codec, &AudioDecoderOptions::default().gapless(!is_mp3));
    let (mut decoder, mut sound, mut planes) =
        (decoder.map_err(unreadable)?, Sound { rate: 0, channels: Vec::new() }, Vec::new());
    loop {
        let packet = match format.next_packet() {
            Ok(Some(packet)) if packet.track_id == track.id => packet,
            Ok(Some(_)) => continue,
            Ok(None) => break,
            Err(Failure::IoError(error)) if error.kind() == io::ErrorKind::UnexpectedEof => break,
            Err(Failure::ResetRequired) => return Err(unreadable("it chains several streams")),
            Err(error) => return Err(unreadable(error)),
        };
        let decoded = decoder.decode(&packet).map_err(unreadable)?;
        decoded.copy_to_vecs_planar::<f32>(&mut planes);
        if sound.channels.is_empty() {
            sound = Sound { rate: decoded.spec().rate(), channels: vec![Vec::new(); planes.len()] };
        } else if (decoded.spec().rate(), planes.len()) != (sound.rate, sound.channels.len()) {
            return Err(unreadable("its rate or its channels change on the way"));
        }
        for (channel, plane) in sound.channels.iter_mut().zip(&planes) {
            reserve(channel, plane.len())?;
            channel.extend(plane);
        }
    }
    for channel in sound.channels.iter_mut().filter(|_| is_mp3) {
        let [delay, padding] = [track.delay, track.padding].map(|frames| frames.unwrap_or_default() as usize);
        channel.truncate(channel.len().saturating_sub(padding));
        channel.drain(..delay.min(channel.len()));
    }
    let len = sound.channels.first().map_or(0, Vec::len);
    if is_cut_off(file, len as u64, track.num_frames) {
        return Err(err!(Format, "the sound is cut off, or has lost a part")
            .with_hint("the download or copy was interrupted; fetch the file again"));
    }
    if len == 0 || sound.rate == 0 { Err(err!(Format, "the sound is empty")) } else { Ok(sound) }
}

fn is_cut_off(file: &[u8], frames: u64, stated: Option<u64>) -> bool {
    let is_short = stated.is_some_and(|stated| frames < stated);
    match *file {
        // A program that writes to a pipe cannot know the length, and states one of about 2 or 4 GiB.
        [b'R', b'I', b'F', b'F', _, _, _, top, ..] => is_short && top < 0x7f,
        // The flags of the last page must mark the end of the stream.
        [b'O', b'g', b'g', b'S', ..] => {
            is_short
                || memchr::memmem::rfind(file, b"OggS\0")
                    .and_then(|page| file.get(page + 5))
                    .is_none_or(|flags| flags & 4 == 0)
        }
        [b'f', b'L', b'a', b'C', ..] => is_short,
        // Without one of these tags, an MP3's length is only an estimate.
        _ => {
            is_short
                && [b"Xing", b"Info", b"VBRI"].iter().any(|tag| memchr::memmem::find(file, *tag).is_some())
        }
    }
}
