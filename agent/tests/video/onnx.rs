//! Tiny ONNX models, written as protocol buffers.

const FLOAT: u8 = 1;
const BYTE: u8 = 2;

/// A field that holds bytes.
fn field(number: u8, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let bytes = bytes.as_ref();
    [&[number << 3 | 2, bytes.len() as u8 | 0x80, (bytes.len() >> 7) as u8], bytes].concat()
}

fn constant(name: &str, shape: &[u8], values: &[f32]) -> Vec<u8> {
    let values: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    field(5, [field(1, shape), vec![0x10, FLOAT], field(8, name), field(9, values)].concat())
}

fn node(operator: &str, inputs: &[&str], output: &str, attributes: &[Vec<u8>]) -> Vec<u8> {
    let inputs = inputs.iter().flat_map(|input| field(1, input)).collect();
    field(1, [inputs, field(2, output), field(4, operator), attributes.concat()].concat())
}

/// An attribute's last field is its type: 2 is an integer, and 7 a list of them.
fn integer(name: &str, value: u8) -> Vec<u8> {
    field(5, [field(1, name), vec![0x18, value, 0xA0, 1, 2]].concat())
}

fn mean(input: &str, axes: [u8; 2], output: &str) -> Vec<u8> {
    let axes = field(5, [field(1, "axes"), field(8, axes), vec![0xA0, 1, 7]].concat());
    node("ReduceMean", &[input], output, &[axes, integer("keepdims", 0)])
}

fn model(parts: &[Vec<u8>], input: (&str, u8), outputs: &[&str]) -> Vec<u8> {
    let port = |side, name, element| field(side, [field(1, name), field(2, field(1, [8, element]))].concat());
    let outputs = outputs.iter().flat_map(|name| port(12, *name, FLOAT)).collect();
    let graph = [parts.concat(), port(11, input.0, input.1), outputs].concat();
    [vec![8, 8], field(7, graph), field(8, [0x10, 12])].concat()
}

/// It has the Model Zoo's inputs and outputs, and scores a person by the picture's mean red, a car by its green,
/// and a dog by its blue. It counts only the first two as detections.
pub fn zoo_model(suffix: &str) -> Vec<u8> {
    let names = ["inputs", "detection_boxes", "detection_classes", "detection_scores", "num_detections"];
    let names = names.map(|name| format!("{name}{suffix}"));
    let [input, boxes, classes, scores, count] = names.each_ref().map(String::as_str);
    let parts = [
        node("Cast", &[input], "levels", &[integer("to", FLOAT)]),
        mean("levels", [1, 2], "means"),
        node("Div", &["means", "white"], scores, &[]),
        constant("white", &[1], &[255.0]),
        constant(boxes, &[1, 3, 4], &[0.25, 0.5, 0.75, 1.0].repeat(3)),
        constant(classes, &[1, 3], &[1.0, 3.0, 18.0]),
        constant(count, &[1], &[2.0]),
    ];
    model(&parts, (input, BYTE), &[boxes, classes, scores, count])
}

/// It gives these values for any picture.
pub fn giving(shape: &[u8], values: &[f32]) -> Vec<u8> {
    model(&[constant("output0", shape, values)], ("images", FLOAT), &["output0"])
}

/// It gives the mean of each channel of its input.
pub fn channel_means() -> Vec<u8> {
    model(&[mean("pixels", [2, 3], "means")], ("pixels", FLOAT), &["means"])
}
