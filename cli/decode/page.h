/* page.html, page.css and page.js as strings, which the build makes. */
#ifndef CLI_DECODE_PAGE_H
#define CLI_DECODE_PAGE_H

extern const unsigned char sn_page_html[], sn_page_css[], sn_page_js[];

#endif
