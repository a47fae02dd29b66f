"""One set of rules on two prompts: the playground's components in a Gradio app of your own."""

import gradio as gr

import playground
from playground.ui import PresetEditor, RunViewer

model = playground.load_model("HuggingFaceTB/SmolLM2-135M-Instruct")
rules = playground.Preset(bans=["red"], sampling={"temperature": 0}, max_tokens=12)


def run(preset, *prompts):
    return [playground.compare(model, preset, prompt=prompt) for prompt in prompts]


with gr.Blocks(title="Two prompts", fill_width=True) as demo, gr.Row():
    with gr.Column():
        first = gr.Textbox("The colour of a tomato is", label="First prompt")
        second = gr.Textbox("The three colours of a traffic light are", label="Second prompt")
        editor = PresetEditor(rules, label="Rules", show_prompt=False)
        button = gr.Button("Run", variant="primary")
    with gr.Column(scale=3):
        viewers = [RunViewer(label="First run"), RunViewer(label="Second run")]
    button.click(run, [editor, first, second], viewers)

if __name__ == "__main__":
    demo.launch(show_error=True)
