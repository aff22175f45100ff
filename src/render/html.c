#include "render/html.h"

#include "render/html/assets.h"
#include "render/html/page.h"
#include "render/markup.h"
#include "render/summary.h"

static void allow_asset(FILE *out, const char *directive, const struct web_asset *asset)
{
    fprintf(out, "; %s 'sha256-", directive);
    payload_write_base64(out, (struct bytes){asset->sha256, sizeof asset->sha256});
    putc('\'', out);
}

static void begin_document(FILE *out, const char *title)
{
    fputs("<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
          "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'",
          out);
    allow_asset(out, "script-src", &web_script);
    allow_asset(out, "style-src", &web_style);
    fputs("; img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'\">\n"
          "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
          "<link rel=\"icon\" href=\"data:,\">\n<title>",
          out);
    markup_write_text(out, title);
    fputs(" - Sonde</title>\n<style>", out);
    fwrite(web_style.text.data, 1, web_style.text.size, out);
    fputs("</style>\n</head>\n<body>\n", out);
}

static void end_document(FILE *out)
{
    fputs("<script type=\"module\">", out);
    fwrite(web_script.text.data, 1, web_script.text.size, out);
    fputs("</script>\n</body>\n</html>\n", out);
}

/* Previews of attachments often run no script. */
static void write_plain_summary(FILE *out, struct profile *profile)
{
    CLEANUP(text_block_deinit) struct text_block summary;
    text_block_init(&summary);
    summary_print(&(struct terminal){summary.out}, profile);
    text_block_bytes(&summary);
    fputs("<noscript><pre>", out);
    for (char *rest = summary.text; rest; putc('\n', out))
        markup_write_text(out, strsep(&rest, "\n"));
    fputs("The full report needs JavaScript.</pre></noscript>\n", out);
}

void html_write(struct profile *profile, uint16_t metric, const struct annotator_options *options, FILE *out)
{
    AUTO_FREE char *title = profile->run.command ? memory_printf("%s", profile_text(profile, profile->run.command))
                                                 : memory_printf("%s profile", profile->format);
    CLEANUP(page_deinit) struct page page;
    page_init(&page, profile, metric, out);
    begin_document(out, title);
    write_plain_summary(out, profile);
    page_write_nodes(&page);
    page_write_costs(&page);
    page_write_timeline(&page);
    page_write_annotations(&page, options);
    page_write_description(&page, title);
    end_document(out);
}

void html_write_diff(const struct diff *diff, FILE *out)
{
    AUTO_FREE char *title = memory_printf("%s → %s", diff->inputs[DIFF_BEFORE].label, diff->inputs[DIFF_AFTER].label);
    CLEANUP(page_deinit) struct page page;
    page_init_diff(&page, diff, out);
    begin_document(out, title);
    fputs("<noscript><pre>This report needs JavaScript.</pre></noscript>\n", out);
    page_write_nodes(&page);
    page_write_costs(&page);
    page_write_description(&page, title);
    end_document(out);
}
